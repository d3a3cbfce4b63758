# Runs the groups of a plan, one pod each. docs/cluster.md has the steps before and after it.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: datax-arrow-
spec:
  completionMode: Indexed
  completions: ${GROUP_COUNT}
  parallelism: ${GROUP_COUNT}
  # A group is safe to repeat, and takes over the tasks that an earlier pod has finished.
  backoffLimitPerIndex: 3
  maxFailedIndexes: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: work
          image: "${IMAGE}"
          args: ["work", "${PLAN}", "--group", "$(JOB_COMPLETION_INDEX)", "--log-format", "json"]
          envFrom:
            # The keys of the plan's store, and every ${env:NAME} of the job.
            - secretRef:
                name: datax-arrow
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
