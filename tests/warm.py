"""Compiles the kernel once, so that the test processes do not each do it at the same time."""

from rating_engine.server.grpc_messages import Codec
from tests.scoring.plans import MOTOR, load

if __name__ == "__main__":
    load(MOTOR).warm()
    Codec()
