"""`python -m sate_gym`, for launchers such as `torchrun -m sate_gym eval …`."""

from sate_gym.cli import main

if __name__ == "__main__":
    main()
