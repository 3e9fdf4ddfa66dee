"""The compiled kernel: it runs a program over registers that each hold a block of rows.

Every value is a double. A refusal is a NaN, which each operation passes on and a branch that is not taken drops.
Indices are cast to unsigned, since Numba's test for a negative index stops a loop from vectorizing.
"""
