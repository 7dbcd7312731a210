"""The compiled solver. One algorithm serves every random-effect structure.

With V = σ²(I + ZΨZ'), the rows fall into independent blocks (a person, or a family). A crossed factor with few
levels (site) would join them all, so its columns G are *shared*: they stand beside X as penalised columns.
Each block's Z = QR splits the data into a part within the block, which does not depend on Ψ, and a few *between*
rows W = Q'[G X y] with covariance I + RΨR'. An evaluation touches only those, for many blocks side by side.
"""
