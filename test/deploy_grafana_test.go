//go:build integration

package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

type grafanaBoard struct {
	Templating struct {
		List []struct {
			Name, Type, Query string
			Current           struct{ Value string }
		}
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

func TestEveryQueryOfTheGrafanaBoardReturnsData(t *testing.T) {
	store := testenv.Postgres(t)
	one, two := harness.Start(t, "--store="+store, "--no-backend"), harness.Start(t, "--store="+store, "--no-backend")
	prometheus := startPrometheus(t, one, two)
	api := stubsOf(t, one.Conn())

	file := projectFile(t, "deploy/grafana.json")
	var board grafanaBoard
	noError(t, json.Unmarshal([]byte(file), &board))
	values := []string{"$__rate_interval", "1m", "$__range", "1h"}
	for _, variable := range board.Templating.List {
		values = append(values, "$"+variable.Name, variable.Current.Value)
	}
	expand := strings.NewReplacer(values...).Replace

	// A rate has data only if its counter rose between two scrapes, so traffic goes on until all have.
	var orderID int64
	queries := map[string]string{} // the last of each panel, by title
	prometheus.await(func() (problems error) {
		orderID++
		api.awaitSuccess(api.order(orderID))
		if _, err := api.tryOrder(-1); err == nil {
			t.Fatal("an invalid order was accepted")
		}
		count := 0
		for _, panel := range board.Panels {
			for _, target := range panel.Targets {
				count++
				queries[panel.Title] = expand(target.Expr)
				problems = errors.Join(problems, prometheus.checkData(expand(target.Expr), captures(`{{(\w+)}}`, target.LegendFormat)))
			}
		}
		if all := strings.Count(file, `"expr"`); count != all || all == 0 {
			t.Fatalf("the test found %d of the board's %d queries", count, all)
		}
		return problems
	})

	for _, variable := range board.Templating.List {
		if variable.Type != "query" {
			continue
		}
		call := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
		if call == nil {
			t.Fatalf("$%s has the query %s, which is no call of label_values", variable.Name, variable.Query)
		}
		if !slices.ContainsFunc(prometheus.query(expand(call[1])), func(s promSample) bool { return s.Metric[call[2]] == variable.Current.Value }) {
			t.Errorf("$%s does not offer its default, %s", variable.Name, variable.Current.Value)
		}
	}

	t.Log("both replicas report the queue, and the board counts it once")
	api.pause()
	for range 3 {
		orderID++
		api.order(orderID)
	}
	prometheus.await(func() error {
		return errors.Join(
			prometheus.checkValue("sum(orderd_calls)", "6"),
			prometheus.checkValue(queries["Unfinished orders"], "3"),
			prometheus.checkValue(queries["Working replicas"], "2"),
			prometheus.checkValue(queries["Pool"], "1"),
		)
	})
}

// realPrometheus is the program, running on the files in deploy/.
type realPrometheus struct {
	t   *testing.T
	url string
}

type promSample struct {
	Metric map[string]string
	Value  [2]json.RawMessage // a time, and a number in quotes
}

func (s promSample) number() string { return strings.Trim(string(s.Value[1]), `"`) }

// The interval is also the timeout of a scrape, which a shorter one would miss on a busy machine.
const scrapeInterval = time.Second

func startPrometheus(t *testing.T, one, two *harness.Server) realPrometheus {
	dir := t.TempDir()
	config := strings.NewReplacer(
		"15s", scrapeInterval.String(),
		`"127.0.0.1:8051"`, fmt.Sprintf("%q, %q", one.HTTPAddr, two.HTTPAddr),
	).Replace(projectFile(t, "deploy/prometheus.yml"))
	noError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	noError(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(projectFile(t, "deploy/alerts.yml")), 0o600))
	cmd := exec.Command(testenv.Program(t, "prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir = dir
	process := harness.Spawn(t, cmd)
	address := process.AwaitLog(`msg="Listening on".* address=(\S+)\s`)[1]
	process.AwaitLog("Server is ready")
	return realPrometheus{t, "http://" + address}
}

// await runs a check after each scrape until it passes, since Prometheus gives no signal of one.
func (p realPrometheus) await(check func() error) {
	p.t.Helper()
	deadline := time.Now().Add(harness.Patience / 2) // The test's calls have the whole of it.
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			p.t.Fatal(err)
		}
		time.Sleep(scrapeInterval)
	}
}

// checkData wants at least one series, and in each a number and the labels of the legend.
func (p realPrometheus) checkData(query string, labels []string) error {
	samples := p.query(query)
	if len(samples) == 0 {
		return fmt.Errorf("%s has no series", query)
	}
	for _, sample := range samples {
		if sample.number() == "NaN" || slices.ContainsFunc(labels, func(label string) bool { return sample.Metric[label] == "" }) {
			return fmt.Errorf("%s has %v at %s, want a number and the labels %q", query, sample.Metric, sample.number(), labels)
		}
	}
	return nil
}

func (p realPrometheus) checkValue(query, want string) error {
	if samples := p.query(query); len(samples) != 1 || samples[0].number() != want {
		return fmt.Errorf("%s is %s, want %s", query, samples, want)
	}
	return nil
}

func (p realPrometheus) query(query string) []promSample {
	p.t.Helper()
	response, err := http.PostForm(p.url+"/api/v1/query", url.Values{"query": {query}})
	noError(p.t, err)
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result []promSample }
	}
	noError(p.t, json.NewDecoder(response.Body).Decode(&reply))
	if reply.Error != "" {
		p.t.Fatalf("%s: %s", query, reply.Error)
	}
	return reply.Data.Result
}
