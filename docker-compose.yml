# The demo, with shared history, a journal, the console and monitoring: docker compose up --build
name: askance

services:
  askance:
    build: .
    image: askance:0.2.0
    # No scoring keys, because only this machine can reach the published ports.
    command: [demo, --no-auth]
    environment:
      ASKANCE_STATE: redis://valkey:6379
      ASKANCE_JOURNAL: postgresql://askance@postgresql/askance
      PGPASSWORD: &password ${POSTGRES_PASSWORD:-askance}
      # For the console's sign-in. Without one, the demo makes one up and prints it.
      ASKANCE_ADMIN_KEYS: ${ASKANCE_ADMIN_KEYS:-}
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
    volumes:
      # The outbox, and the secret, without which history and the journal are useless.
      - secret:/var/lib/askance
      - kernels:/var/cache/askance
    tmpfs:
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz")
      interval: 10s
      timeout: 5s
      start_period: 5m
    stop_grace_period: 35s
    restart: unless-stopped
    depends_on:
      valkey:
        condition: service_healthy
      postgresql:
        condition: service_healthy

  postgresql:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: askance
      POSTGRES_PASSWORD: *password
    volumes:
      - journal:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first sets up the database listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, askance]
      interval: 2s
      retries: 30
    restart: unless-stopped

  valkey:
    image: valkey/valkey:8.1-alpine
    # A day of retry keys at 45 payments a second. Beyond that their window shrinks, with an alert.
    command: [valkey-server, --appendonly, "yes", --maxmemory, 2gb, --maxmemory-policy, noeviction]
    volumes:
      - history:/data
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    # Anyone on this machine may look, and nobody can sign in with the default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/askance.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  secret:
  kernels:
  history:
  journal:
  prometheus:
  grafana:
