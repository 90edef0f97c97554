package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
)

const megabyte = 1e6

// usage is what a server's process has used since it started.
type usage struct {
	cpuSeconds float64
	peakMB     float64 // resident
	commits    float64 // orderd only
}

func (s *server) usage(ctx context.Context) (usage, error) {
	process, err := procfs.NewProc(s.pid)
	if err != nil {
		return usage{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return usage{}, err
	}
	used := usage{cpuSeconds: stat.CPUTime(), peakMB: float64(status.VmHWM) / megabyte}
	if s.isOrderd() {
		used.commits, err = s.commits(ctx)
	}
	return used, err
}

func (s *server) commits(ctx context.Context) (float64, error) {
	const metric = "orderd_commit_seconds"
	page, err := s.scrape(ctx)
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return 0, err
	}
	series := families[metric].GetMetric()
	if len(series) != 1 {
		return 0, fmt.Errorf("/metrics has %d series of %s, not one", len(series), metric)
	}
	return float64(series[0].GetHistogram().GetSampleCount()), nil
}

func (s *server) scrape(ctx context.Context) ([]byte, error) {
	return fetch(ctx, http.DefaultClient, http.MethodGet, s.httpURL+"/metrics", nil)
}

// fetch returns the body of a successful reply.
func fetch(ctx context.Context, client *http.Client, method, url string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
