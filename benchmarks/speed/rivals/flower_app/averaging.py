"""Federated averaging on Flower's default runtime, with no rounds of evaluation."""

import linear
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    weights, rows = linear.improve(context.node_config["name"], weights)
    content = {"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": rows})}
    return Message(RecordDict(content), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    strategy = FedAvg(fraction_evaluate=0.0, min_train_nodes=3, min_available_nodes=3)
    first = ArrayRecord([linear.first_weights()])
    result = strategy.start(grid, first, num_rounds=context.run_config["rounds"])
    linear.write_scores(*result.arrays.to_numpy_ndarrays())
