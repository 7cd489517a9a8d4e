# Prometheus alert rules for Everbloom. List this file under `rule_files`.
groups:
  - name: everbloom
    rules:
      - alert: EverbloomDamaged
        expr: everbloom_health == 3
        labels: { severity: page }
        annotations:
          summary: Calls that need the damaged part fail. Run `everbloom recover --dry-run`.

      - alert: EverbloomWritesStopped
        expr: everbloom_writable == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Writes fail, most often on a full disk. `everbloom inspect` tells why.

      - alert: EverbloomRemoteStale
        expr: everbloom_remote_age_seconds > 300
        for: 1m
        labels: { severity: page }
        annotations:
          summary: The published or followed version is old, so followers lack new keys.

      - alert: EverbloomLostKeys
        expr: everbloom_health == 2
        labels: { severity: ticket }
        annotations:
          summary: A repair lost keys. Build the filter again from its source.

      - alert: EverbloomDegraded
        expr: everbloom_health == 1
        labels: { severity: ticket }
        annotations:
          summary: Pages were lost, or a window's clock is in the future. Run everbloom inspect for the next step.

      - alert: EverbloomBackgroundFailing
        expr: everbloom_background_failing == 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: Upkeep fails. `everbloom inspect` tells why.

      - alert: EverbloomRepairs
        expr: everbloom_repairs_total > 0 and (increase(everbloom_repairs_total[1d]) > 0 or (everbloom_repairs_total unless everbloom_repairs_total offset 1d))
        labels: { severity: ticket }
        annotations:
          summary: The disk is damaging data. Run `everbloom verify`, take a backup, and replace it.

      - alert: EverbloomOverRate
        expr: everbloom_estimated_fp_rate > everbloom_target_fp_rate
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: A filter gives more false positives than it should. Rebuild it.

      - alert: EverbloomLongChain
        expr: everbloom_layers > 8 unless everbloom_window_seconds
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: A filter has outgrown its capacity many times over. See `everbloom inspect`.

      - alert: EverbloomCheckpointsBehind
        expr: everbloom_log_bytes > 3e9
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: A checkpoint is due by 2 GiB of log, and at 4 GiB writers wait.

      - alert: EverbloomSlowSyncs
        expr: histogram_quantile(0.99, rate(everbloom_sync_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: Every durable write waits for a sync, and the disk is slow at them.

      - alert: EverbloomRemoteFailing
        expr: increase(everbloom_remote_failures_total[5m]) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: Publishing, pruning or following keeps failing. `INFO replication` tells why.
