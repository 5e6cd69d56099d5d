locals {
  # A dashboard holds 500 widgets and 2,500 metrics. A pool has up to 5, and a graph stays readable with 8 pools.
  shown_pools = slice(var.pools, 0, min(length(var.pools), 480))
  rows        = chunklist(local.shown_pools, 8)

  pool_graphs = [
    for graph in [
      { title = "Queued jobs", metric = "QueuedJobs", stats = ["Maximum"], needs_queue = true },
      { title = "Workers", metric = "Workers", stats = ["Maximum"], needs_queue = false },
      { title = "Wait of started jobs", metric = "Wait", stats = ["p50", "p95"], needs_queue = true },
      { title = "Failed workers", metric = "FailedWorkers", stats = ["Sum"], needs_queue = false },
    ] : graph if var.settings.has_job_queue || !graph.needs_queue
  ]

  fleet_graphs = [
    for graph in [
      { title = "Longest wait in the queue", metric = "LongestWait", stat = "Maximum", needs_queue = true },
      { title = "Jobs that match no pool", metric = "UnmatchedJobs", stat = "Maximum", needs_queue = true },
      { title = "Share of passes that failed", metric = "FailedPass", stat = "Average", needs_queue = false },
      { title = "Estimated spend this month (USD)", metric = "MonthSpend", stat = "Maximum", needs_queue = false },
    ] : graph if var.settings.has_job_queue || !graph.needs_queue
  ]

  heading = join(" ", compact([
    "# Fleet `${var.fleet.name}`\n`fleet apply` writes this dashboard, and undoes changes made here. A pool has no line while its value is zero.",
    var.settings.has_job_queue ? "" : "The reconciler reads no job queue for this fleet, so there are no graphs of queues and waits.",
    length(var.pools) > length(local.shown_pools) ? "Only ${length(local.shown_pools)} pools fit. The others' metrics are under `${var.fleet.metrics_namespace}`." : "",
  ]))

  graph_properties = { region = var.fleet.region, view = "timeSeries", period = 300, yAxis = { left = { min = 0 } } }

  # Widgets without a position fill each row of 24 units in turn.
  widgets = concat(
    [{ type = "text", width = 24, height = 2, properties = { markdown = local.heading } }],
    [
      # One widget takes 100 alarms.
      for names in chunklist(keys(local.alarms), 100) : {
        type   = "alarm"
        width  = 24
        height = 3
        properties = {
          title  = "Raised alarms"
          states = ["ALARM"]
          alarms = [for name in names : "${var.fleet.arn_of.cloudwatch}:alarm:${var.name}-${name}"]
        }
      }
    ],
    [
      for graph in local.fleet_graphs : {
        type       = "metric"
        width      = 24 / length(local.fleet_graphs)
        height     = 6
        properties = merge(local.graph_properties, { title = graph.title, metrics = [[var.fleet.metrics_namespace, graph.metric, { stat = graph.stat }]] })
      }
    ],
    flatten([
      for pools in local.rows : [
        for graph in local.pool_graphs : {
          type   = "metric"
          width  = 24 / length(local.pool_graphs)
          height = 6
          properties = merge(local.graph_properties, {
            title = graph.title
            metrics = [
              for line in setproduct(pools, graph.stats) :
              [var.fleet.metrics_namespace, graph.metric, "Pool", line[0], { stat = line[1], label = length(graph.stats) > 1 ? join(" ", line) : line[0] }]
            ]
          })
        }
      ]
    ]),
  )
}

resource "aws_cloudwatch_dashboard" "this" {
  dashboard_name = var.name
  dashboard_body = jsonencode({ start = "-P1D", widgets = local.widgets })

  depends_on = [aws_cloudwatch_metric_alarm.this]
}
