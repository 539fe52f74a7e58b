"""Counting the networks of a family and the distinct functions that they compute.

``scope`` names a family; ``networks`` and ``bounds`` are its formulas. By depth and width, ``pools`` lists what the
last hidden layer can hold, ``plan`` packs that into integers and splits the work, ``sumsets`` and ``kernels`` count one
partition, and ``run`` and ``cluster`` count them all. ``sparse`` counts by connectivity.
``reference`` is the slow twin.

1. A hidden layer is a multiset of functions. Each is visited once, whatever weights and order gave it.
2. A layer determines a *pool*: the neurons that the next layer can choose from. A pool inside another is dropped.
3. A function is a bias plus ``width`` weighted neurons of one pool, so the count is the size of a union of sumsets.
4. A function's key is its slope, intercept and slope changes, packed into 64-bit words whose digits are proven wide
   enough for every sum. A hash picks a slot; only whole keys are compared.
5. Two linear maps modulo a prime split the functions into classes. Negation and the mirror x -> -x permute the classes,
   so about a quarter are counted, each in a table that fits the processor's cache.
"""
