# Bring an image, a Redis or Valkey server, the Secret `askance` and the claim `askance-models`:
# see docs/operations.md.
apiVersion: apps/v1
# Each replica keeps its disk, so that what its outbox holds outlives the pod.
kind: StatefulSet
metadata:
  name: askance
spec:
  replicas: 2
  serviceName: askance
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: askance}
  template:
    metadata:
      labels: {app.kubernetes.io/name: askance}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Or the Service below would set ASKANCE_PORT=tcp://..., which is read as --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The pause before stopping, 23 s for requests in flight, and 4 s to empty the outbox.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: askance}
      initContainers:
        # The kernel cache is used only where it can be written to.
        - name: copy-kernels
          image: &image askance:0.2.0
          command: [cp, -R, /var/cache/askance/., /kernels]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
      containers:
        - name: askance
          image: *image
          args: [serve, /models/model.askance, --workers, "2"]
          env:
            # Replicas must share history, or each would see only part of a card's payments.
            - name: ASKANCE_STATE
              valueFrom:
                secretKeyRef: {name: askance, key: state}
            - name: ASKANCE_SECRET
              valueFrom:
                secretKeyRef: {name: askance, key: secret}
            - name: ASKANCE_API_KEYS
              valueFrom:
                secretKeyRef: {name: askance, key: api-keys}
            - name: ASKANCE_ADMIN_KEYS
              valueFrom:
                secretKeyRef: {name: askance, key: admin-keys}
            - {name: ASKANCE_JOURNAL, value: "postgresql://askance@askance-postgresql/askance"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: askance, key: postgresql-password}
          ports:
            - {name: http, containerPort: 8000}
          # Five minutes, for a node whose processor needs the kernels compiled afresh.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Traffic keeps arriving until every proxy has heard that the pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          # No CPU limit: throttling would show up as latency.
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext: *confined
          volumeMounts:
            # The folder, since a file mounted by subPath is never seen to change.
            - {name: models, mountPath: /models, readOnly: true}
            - {name: kernels, mountPath: /var/cache/askance}
            - {name: scratch, mountPath: /tmp}
            # The working directory, where the outbox is.
            - {name: outbox, mountPath: /var/lib/askance}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: askance-models, readOnly: true}
        - name: kernels
          emptyDir: {}
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: {name: outbox}
      spec:
        accessModes: [ReadWriteOnce]
        # The outbox takes no more at 4 GiB.
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: askance
spec:
  selector: {app.kubernetes.io/name: askance}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: askance
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: askance}
---
# The review console. It has no Ingress here: reach it by port-forward, or put TLS in front of it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: askance-review
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: askance-review}
  template:
    metadata:
      labels: {app.kubernetes.io/name: askance-review}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: review
          image: askance:0.2.0
          args: [review, /models/model.askance]
          env:
            - name: ASKANCE_SECRET
              valueFrom:
                secretKeyRef: {name: askance, key: secret}
            - name: ASKANCE_ADMIN_KEYS
              valueFrom:
                secretKeyRef: {name: askance, key: admin-keys}
            - {name: ASKANCE_JOURNAL, value: "postgresql://askance@askance-postgresql/askance"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: askance, key: postgresql-password}
          ports:
            - {name: http, containerPort: 8001}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: kernels, mountPath: /var/cache/askance}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: askance-models, readOnly: true}
        - name: kernels
          emptyDir: {}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: askance-review
spec:
  selector: {app.kubernetes.io/name: askance-review}
  ports:
    - {name: http, port: 8001, targetPort: http}
---
# The journal. To use a server of your own, delete these two and change ASKANCE_JOURNAL above.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: askance-postgresql
spec:
  serviceName: askance-postgresql
  selector:
    matchLabels: {app.kubernetes.io/name: askance-postgresql}
  template:
    metadata:
      labels: {app.kubernetes.io/name: askance-postgresql}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 70
        runAsGroup: 70
        fsGroup: 70
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgresql
          image: postgres:17-alpine
          env:
            - {name: POSTGRES_USER, value: askance}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: askance, key: postgresql-password}
            # Below the volume's root, which is not empty and not this user's.
            - {name: PGDATA, value: /var/lib/postgresql/data/journal}
          ports:
            - {name: postgresql, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, askance]}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: journal, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: journal}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: askance-postgresql
spec:
  selector: {app.kubernetes.io/name: askance-postgresql}
  ports:
    - {name: postgresql, port: 5432, targetPort: postgresql}
