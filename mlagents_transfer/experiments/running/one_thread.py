"""`mlagents-learn` on one torch thread.

ML-Agents sets the count itself on import, to as many as four, whatever OMP_NUM_THREADS says.
"""

from mlagents.torch_utils import torch
from mlagents.trainers.learn import main

if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
