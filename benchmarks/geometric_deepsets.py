"""The loop that a torch-geometric user writes: DeepSets of width 64, 30 epochs, from train.parquet to out.csv.

Arguments name the categorical columns. `processes.py race` runs this.
"""

import sys

import polars as pl
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn.aggr import DeepSetsAggregation


def main():
    train, test = pl.read_parquet("train.parquet"), pl.read_parquet("test.parquet")
    classes, categorical = train["target"].unique().sort().to_list(), sys.argv[1:]
    numeric = [name for name in train.columns if name not in ("set_id", "target", *categorical)]
    features = [(pl.col(name) - train[name].mean()) / train[name].std() for name in numeric]
    features += [
        (pl.col(name) == value).alias(f"{name}={value}") for name in categorical for value in train[name].unique()
    ]

    def sets(frame):
        rows = frame.select(features).cast(pl.Float32).to_torch()
        members = frame.with_row_index().group_by("set_id", maintain_order=True).agg("index", pl.col("target").first())
        return [Data(x=rows[index], y=torch.tensor([classes.index(label)])) for _, index, label in members.rows()]

    torch.manual_seed(0)
    network = DeepSetsAggregation(
        nn.Sequential(nn.Linear(len(features), 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64)),
        nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, len(classes))),
    )
    optimizer, loader = torch.optim.Adam(network.parameters(), 1e-3), DataLoader(sets(train), 32, shuffle=True)
    for _ in range(30):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch.x, batch.batch), batch.y).backward()
            optimizer.step()
    with torch.no_grad():
        chances = torch.cat([network(batch.x, batch.batch) for batch in DataLoader(sets(test), 256)]).softmax(1)
    columns = {f"probability_{label}": chances[:, k].numpy() for k, label in enumerate(classes)}
    pl.DataFrame({"prediction": [classes[k] for k in chances.argmax(1)], **columns}).write_csv("out.csv")


if __name__ == "__main__":
    main()
