"""A real Spark cluster on this machine, with two workers, for the benchmark and the tests."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pyspark
from pyspark.sql import SparkSession


@contextmanager
def local_cluster(scratch: Path, connect_port: int | None = None) -> Iterator[SparkSession]:
    """Listens on loopback only. Data goes under `scratch`; Spark keeps its workers' logs in its own folder."""
    environment = {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(scratch),
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.master.rest.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
    }
    if connect_port:
        settings["spark.plugins"] = "org.apache.spark.sql.connect.SparkConnectPlugin"
        settings["spark.connect.grpc.binding.address"] = "127.0.0.1"
        settings["spark.connect.grpc.binding.port"] = str(connect_port)
    with (
        patch.dict(os.environ, environment),
        SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as session,
    ):
        yield session
