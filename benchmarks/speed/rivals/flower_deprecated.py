"""The same averaging through Flower's deprecated `start_server` and `start_client`."""

import sys

import grpc
import linear
from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

ADDRESS, ROUNDS = "127.0.0.1:8080", 3


class Client(NumPyClient):
    def fit(self, parameters, config):
        weights, rows = linear.improve(sys.argv[1], *parameters)
        return [weights], rows, {}


def finish(number, parameters, config):
    if number == ROUNDS:
        linear.write_scores(*parameters)


if __name__ == "__main__" and sys.argv[1] == "server":
    strategy = FedAvg(
        fraction_evaluate=0.0,
        min_fit_clients=3,
        min_available_clients=3,
        initial_parameters=ndarrays_to_parameters([linear.first_weights()]),
        evaluate_fn=finish,
    )
    start_server(server_address=ADDRESS, config=ServerConfig(ROUNDS), strategy=strategy)
elif __name__ == "__main__":
    linear.table(sys.argv[1])  # while the server starts
    with grpc.insecure_channel(ADDRESS, [("grpc.initial_reconnect_backoff_ms", 100)]) as channel:
        grpc.channel_ready_future(channel).result()  # Flower's client gives up at once
    start_client(server_address=ADDRESS, client=Client().to_client(), insecure=True)
