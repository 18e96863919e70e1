# Needs Java, and spark-submit under $SPARK_HOME or on PATH (pip install pyspark). From the folder above examples/:
#
#   batchdeck submit -f examples/spark/flow.yaml --param LIMIT=1000 --wait
#   batchdeck logs flow/primes/report
apiVersion: batchdeck.io/v1alpha1
kind: Flow
metadata: {name: primes}
spec:
  params: {LIMIT: "100000"}
  steps:
    - name: count
      spark:
        type: Python
        mainApplicationFile: examples/spark/primes.py
        sparkConf: {spark.log.level: WARN}
        driver: {memory: 512m}
        executor: {memory: 512m}
    - {name: report, after: [count], run: echo "there are $PRIMES primes below $LIMIT"}
