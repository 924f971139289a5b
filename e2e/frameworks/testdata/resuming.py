"""Trains with DDP, and resumes from its checkpoint. The rank HANGS never gets its sixth batch."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        if index == 5 and os.environ["RANK"] == os.environ.get("HANGS"):
            time.sleep(3600)
        time.sleep(0.15)
        return torch.full([4], index / 40)


def main(checkpoint):
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    first = 0
    if checkpoint.exists():
        first, weights = torch.load(checkpoint)
        model.load_state_dict(weights)
        print(f"resumed from step {first}")
    remaining = torch.utils.data.Subset(Samples(), range(first, 40))
    for step, batch in enumerate(torch.utils.data.DataLoader(remaining, num_workers=1), first):
        loss = model(batch).square().mean()
        loss.backward()
        print(f"step {step} loss {loss.item():.4f}")
        if step % 5 == 4 and dist.get_rank() == 0:
            torch.save((step + 1, model.state_dict()), checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
    dist.barrier()
    sys.stdout.flush()
    os._exit(0)  # gloo's threads may still be freeing the last step, and would abort a normal exit.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
