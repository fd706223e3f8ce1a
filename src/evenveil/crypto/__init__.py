"""Homomorphic encryption at 128-bit security, behind one interface.

    secret = CKKS(depth=2).generate()          # or Paillier(), BFV(), Gates()
    public = secret.public                     # all that an evaluator needs
    x = public.encrypt([0.5, -1.0], bound=1)   # a vector of any length
    sent = (3.0 * x * x + 1).to_bytes()        # re-randomised on its way out
    secret.decrypt(public.read(sent))          # about [1.75, 4.0]

Encryption hides values from whoever computes on them. It has no ε, and does not limit what a
decrypted result reveals.
"""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
