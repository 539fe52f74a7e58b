"""Counting the networks of a family and the distinct functions that they compute.

``scope`` names a family; ``networks`` and ``bounds`` are its formulas. By depth and width, ``pools`` lists what the
last hidden layer can hold, ``plan`` packs that into integers and splits the work, ``sumsets`` and ``kernels`` count one
partition, and ``run`` and ``cluster`` count them all. ``sparse`` counts by connectivity.
``reference`` is the slow twin.
"""
