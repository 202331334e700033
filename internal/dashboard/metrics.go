package dashboard

import (
	"cmp"
	"io"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/topology"
)

// Metrics serves the latest status to Prometheus.
func Metrics(latest func() fleet.Status) http.Handler {
	return promhttp.HandlerFor(registry(latest), promhttp.HandlerOpts{})
}

// WriteMetrics writes one status in Prometheus's text format.
func WriteMetrics(w io.Writer, status fleet.Status) error {
	families, err := registry(func() fleet.Status { return status }).Gather()
	for _, family := range families {
		_, failure := expfmt.MetricFamilyToText(w, family)
		err = cmp.Or(err, failure)
	}
	return err
}

func registry(latest func() fleet.Status) *prometheus.Registry {
	r := prometheus.NewRegistry()
	r.MustRegister(collector(latest))
	return r
}

type collector func() fleet.Status

// Describe is empty, because nodes come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (latest collector) Collect(out chan<- prometheus.Metric) {
	status := latest()
	if status.Name == "" { // the first look has not ended
		return
	}
	labels := prometheus.Labels{"fleet": status.Name}
	gauge := func(name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("primetime_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	one := func(is bool) float64 { return map[bool]float64{true: 1}[is] }
	gauge("emergency", "Whether the emergency page is on.", one(status.Emergency))
	gauge("standby", "Whether the fleet is in standby.", one(status.Standby))
	if t := status.Traffic; t.Known {
		gauge("requests_per_second", "Answers of the balancers, over ten seconds.", t.Requests)
		gauge("errors_per_second", "Those with a status of 500 or more.", t.Errors)
		gauge("cache_hit_ratio", "The share that did not reach the app.", t.HitRate())
	}
	if room := status.Traffic.Room; room != nil {
		gauge("room_waiting", "Visitors in the waiting room.", float64(room.Waiting))
		gauge("room_admitted_per_minute", "Visitors let in during the last minute.", float64(room.LastMinute))
	}
	for _, subject := range health.Subjects() {
		if subject != health.MoveIn && subject != health.MoveBack {
			labels = prometheus.Labels{"fleet": status.Name, "subject": string(subject)}
			gauge("symptoms", "What is wrong, by subject.", float64(len(slices.DeleteFunc(slices.Clone(status.Symptoms), func(s health.Symptom) bool { return s.Subject != subject }))))
		}
	}
	for _, node := range status.Nodes {
		labels = prometheus.Labels{"fleet": status.Name, "node": node.Name, "role": node.Role}
		gauge("node_healthy", "Whether the node passes its probe.", one(node.Healthy))
		gauge("node_flagged", "Whether it serves errors or the wrong release.", one(len(node.Flags) > 0))
		v := node.Vitals
		if v == nil {
			continue
		}
		gauge("node_cpu_ratio", "The share of its processors in use.", v.CPU)
		gauge("node_disk_free_bytes", "Free space on its fullest file system.", float64(v.Disk.Free))
		switch node.Kind {
		case topology.Web:
			gauge("app_requests_per_second", "Answers of the node's app.", v.Rate)
			gauge("app_errors_per_second", "Those that failed.", v.Rate*v.Answers.Rate())
			gauge("app_latency_seconds", "The mean of its last 1,024 requests, with their time in the queue.", v.LatencyMS/1000)
			gauge("app_queued_requests", "Requests that wait for an app process.", v.Queued)
			gauge("jobs_due", "Jobs due on the node's queue.", float64(v.Jobs))
			gauge("mail_waiting", "Mail that has not left the node.", float64(v.Mail))
		case topology.DB, topology.Replica:
			gauge("database_writer", "Whether the node takes writes.", one(node.Writer))
			gauge("database_queries_per_second", "Statements from clients.", v.Rate)
			gauge("database_connections", "Open connections.", float64(v.Connections))
			gauge("database_paused_ratio", "The share of time that Galera held writes back.", v.Paused)
		}
	}
}
