"""The compiled engine. Python validates and allocates; these functions only compute.

Kernels take the architecture as data, so a new shape compiles nothing. Matrices are row-major
float32, addressed by pointer, with their shapes noted as (rows, columns).
"""
