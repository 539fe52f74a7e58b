"""``python -m setwise``, the form that ``torchrun -m`` needs."""

from setwise._cli import main

if __name__ == "__main__":
    main()
