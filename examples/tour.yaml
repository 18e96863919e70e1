# A tour of batchdeck in about half a minute. It needs only sh and coreutils.
#
#   batchdeck -f examples/tour.yaml
#
# Two queues of half a CPU each, so that the story is the same on a machine of any size.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: pipeline}
spec:
  weight: 1
  capability: {cpu: 500m}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: training}
spec:
  weight: 1
  capability: {cpu: 500m}
---
# This job takes half of the training queue.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: warm-up}
spec:
  queue: training
  runningEstimate: 12s
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              resources: {requests: {cpu: 250m}}
              command:
                - sh
                - -c
                - for second in `seq 12`; do echo "warming up, $second of 12"; sleep 1; done
---
# A gang starts whole or not at all. One of these two would fit now, so both wait.
# Select it and press w to see why.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: gang}
spec:
  queue: training
  minAvailable: 2
  plugins: {env: []}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              resources: {requests: {cpu: 250m}}
              command:
                - sh
                - -c
                - |
                  for round in 1 2 3 4 5 6; do
                    echo "worker $VC_TASK_INDEX, round $round: `seq "$VC_TASK_INDEX" 2 "${round}00000" | cksum`"
                    sleep 1
                  done
---
# A diamond: prepare, then shuffle and count side by side, then report.
apiVersion: batchdeck.io/v1alpha1
kind: Flow
metadata: {name: tour}
spec:
  queue: pipeline
  steps:
    # What a step writes to $BATCHDECK_OUTPUT, the steps after it have as variables.
    - name: prepare
      resources: {cpu: 250m}
      run: |
        set -e
        folder=$(mktemp -d)
        seq 200000 > "$folder/numbers"
        echo "FOLDER=$folder" >> "$BATCHDECK_OUTPUT"
        echo "wrote 200000 numbers to $folder"
        sleep 3

    - name: shuffle
      after: [prepare]
      resources: {cpu: 250m}
      run: |
        set -e
        cd "${FOLDER:?}"
        shuf numbers > shuffled
        echo "shuffled them; the first is now $(head -n 1 shuffled)"
        sleep 6

    # Fails the first time. Its log keeps both attempts.
    - name: count
      after: [prepare]
      resources: {cpu: 250m}
      retries: 2
      run: |
        set -e
        cd "${FOLDER:?}"
        sleep 2
        if [ ! -e tried ]; then
          touch tried
          echo "failing on purpose, to show a retry" >&2
          exit 1
        fi
        cut -c 1 numbers | sort | uniq -c > digits
        echo "counted the leading digits"

    - name: report
      after: [shuffle, count]
      resources: {cpu: 250m}
      run: |
        set -e
        cd "${FOLDER:?}"
        [ "$(sort -n shuffled | cksum)" = "$(cksum < numbers)" ]
        echo "the shuffle lost no number; leading digits:"
        cat digits
        sleep 2
        rm numbers shuffled digits tried
        rmdir "$FOLDER"
