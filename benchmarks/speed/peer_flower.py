"""The study on Flower's simulation engine, which the paper used. Start it through compare.py."""

import os
from pathlib import Path

import textbook
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from textbook import SITES, STUDY

client, server = ClientApp(), ServerApp()
final: textbook.State = {}


@client.train()
def train(message: Message, context: Context) -> Message:
    site, network = SITES[context.node_config["partition-id"]], textbook.new_network()
    network.load_state_dict(message.content["arrays"].to_torch_state_dict())
    textbook.predict(network, textbook.cases_of(site, "validation"))
    textbook.train(network, site, STUDY["local_epochs"], validate=False)
    metrics = MetricRecord({"num-examples": len(textbook.cases_of(site, "train"))})
    return Message(RecordDict({"arrays": ArrayRecord(network.state_dict()), "metrics": metrics}), reply_to=message)


@server.main()
def serve(grid: Grid, context: Context) -> None:
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=len(SITES), min_available_nodes=len(SITES))
    result = strategy.start(grid, ArrayRecord(textbook.new_network().state_dict()), num_rounds=STUDY["rounds"])
    final.update(result.arrays.to_torch_state_dict())


def federate() -> textbook.State:
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    resources = {"num_cpus": max(1, STUDY["cores"] // len(SITES)), "num_gpus": 0}
    backend = {"client_resources": resources, "init_args": {"include_dashboard": False}}
    run_simulation(server, client, len(SITES), backend_config=backend)
    return final


if __name__ == "__main__":
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        raise SystemExit("Ray may probe cloud metadata addresses, so this runs only where there is no network.")
    textbook.run_study(federate)
