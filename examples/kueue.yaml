# Two teams share one CPU under Kueue's rules, in about ten seconds. It needs only sh.
#
#   batchdeck -f examples/kueue.yaml
#
# The sweep needs more than its team's half, so it waits until it can borrow the other.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  cohortName: lab
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - {name: any, resources: [{name: cpu, nominalQuota: 500m}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: reports}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - {name: any, resources: [{name: cpu, nominalQuota: 500m}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: research}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: reports}
spec: {clusterQueue: reports}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  completionMode: Indexed
  completions: 6
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          command: [sh, -c, 'echo "trial $JOB_COMPLETION_INDEX"; sleep 2']
          resources: {requests: {cpu: 250m}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: summary
  labels: {kueue.x-k8s.io/queue-name: reports}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          command: [sh, -c, 'echo "adding up"; sleep 5']
          resources: {requests: {cpu: 500m}}
