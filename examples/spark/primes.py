"""Counts the primes below a limit: the first argument, or else $LIMIT."""

import math
import os
import sys

from pyspark import SparkContext


def is_prime(number):
    return number > 1 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


limit = int(sys.argv[1] if len(sys.argv) > 1 else os.environ["LIMIT"])
with SparkContext() as spark:
    primes = spark.range(limit).filter(is_prime).count()
    print(f"{primes} primes below {limit}, counted on {spark.master}")

# The steps that follow this one in a flow get $PRIMES.
if "BATCHDECK_OUTPUT" in os.environ:
    with open(os.environ["BATCHDECK_OUTPUT"], "a") as output:
        print(f"PRIMES={primes}", file=output)
