"""A site's script for stock NVFlare."""

import nvflare.client as flare
import textbook
from torch import nn


class Network(nn.Module):
    """NVFlare's server builds the initial model from a class."""

    def __init__(self) -> None:
        super().__init__()
        self.network = textbook.new_network()


def main() -> None:
    flare.init()
    site, model = flare.get_site_name(), Network()
    while flare.is_running():
        model.load_state_dict(flare.receive().params)
        textbook.predict(model.network, textbook.cases_of(site, "validation"))
        textbook.train(model.network, site, textbook.STUDY["local_epochs"], validate=False)
        weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
        flare.send(
            flare.FLModel(params=weights, meta={"NUM_STEPS_CURRENT_ROUND": len(textbook.cases_of(site, "train"))})
        )


if __name__ == "__main__":
    main()
