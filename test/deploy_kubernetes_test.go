package test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/orderd/orderd/internal/testenv"
)

// pod is what this test reads of a Deployment's pod. `make manifests-check` validates the rest.
type pod struct {
	GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
	Containers   []struct {
		Args []string
		Env  []struct {
			Name, Value string
			From        struct {
				Secret struct{ Key string } `yaml:"secretKeyRef"`
			} `yaml:"valueFrom"`
		}
		Ports []struct {
			Name   string
			Number int `yaml:"containerPort"`
		}
		Mounts []struct {
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
		Startup   httpProbe `yaml:"startupProbe"`
		Liveness  httpProbe `yaml:"livenessProbe"`
		Readiness httpProbe `yaml:"readinessProbe"`
	}
}

type httpProbe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

func TestOrderdRunsAsTheKubernetesManifestsSay(t *testing.T) {
	var deployment struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	noError(t, yaml.Unmarshal([]byte(projectFile(t, "deploy/kubernetes/base/deployment.yaml")), &deployment))
	pod := deployment.Spec.Template.Spec
	container := pod.Containers[0]

	// The secret has the keys that the page tells the user to give it.
	page := projectFile(t, "docs/deploy.md")
	secretStore := map[string]string{captures(`--from-literal=(\w+)=`, page)[0]: testenv.Postgres(t)}
	secretDir := writeSecrets(t, captures(`--from-file=(\S+)`, page))
	settings := settingsIn(projectFile(t, "deploy/kubernetes/base/kustomization.yaml") + projectFile(t, "deploy/kubernetes/example/kustomization.yaml"))
	for _, variable := range container.Env {
		settings[variable.Name] = cmp.Or(variable.Value, secretStore[variable.From.Secret.Key])
	}
	settings.wantExitWithin(t, time.Duration(pod.GraceSeconds)*time.Second)

	addresses := map[string]string{}
	for _, port := range container.Ports {
		addresses[port.Name] = fmt.Sprint(":", port.Number)
	}
	if addresses["grpc"] != settings["ORDERD_LISTEN"] || addresses["http"] != settings["ORDERD_HTTP_LISTEN"] {
		t.Errorf("the container's ports are %v, which are not those of the settings %v", addresses, settings)
	}

	// The test's server listens on loopback, where it would start with neither.
	if settings["ORDERD_TLS_CERT"] == "" && settings["ORDERD_PLAINTEXT"] != "true" {
		t.Error("the pods would refuse to take tokens without TLS")
	}

	backend := newHeldWebhook(t)
	settings.replace(t, "ORDERD_FULFILL_URL", backend.url)
	settings.replace(t, "ORDERD_SHUTDOWN_DELAY", "1h") // The probes are tried during it.
	server := settings.start(t, strings.NewReplacer(container.Mounts[0].Path, secretDir), container.Args...)
	api := stubsOf(t, server.Conn()).withHeader("authorization", "Bearer "+secrets["client.token"])
	ticket := api.order(1)
	request := backend.next(t)
	if request.Get("webhook-signature") == "" {
		t.Error("the backend's request is not signed")
	}
	request.confirm()
	api.awaitSuccess(ticket)

	wantProbe := func(probe httpProbe, want int) {
		t.Helper()
		if got, _ := fetchPage(t, server, probe.Get.Path); got != want || probe.Get.Port != "http" {
			t.Errorf("the probe %+v got %d, want %d from the port http", probe.Get, got, want)
		}
	}
	wantProbe(container.Startup, http.StatusOK)
	wantProbe(container.Liveness, http.StatusOK)
	wantProbe(container.Readiness, http.StatusOK)
	server.Terminate()
	server.AwaitLog("shutting down")
	wantProbe(container.Liveness, http.StatusOK)
	wantProbe(container.Readiness, http.StatusServiceUnavailable)
}
