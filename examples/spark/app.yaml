# Needs Java, and spark-submit under $SPARK_HOME or on PATH (pip install pyspark). From the folder above examples/:
#
#   batchdeck submit -f examples/spark/app.yaml --wait
#   batchdeck logs sparkapp/primes
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: primes}
spec:
  type: Python
  sparkVersion: "4.0.0"
  mainApplicationFile: examples/spark/primes.py
  arguments: ["100000"]
  sparkConf: {spark.log.level: WARN}
  batchScheduler: volcano
  driver: {cores: 1, memory: 512m}
  executor: {instances: 1, cores: 1, memory: 512m}
