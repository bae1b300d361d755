package health

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/pod"
)

// loopback is an engine whose one pod is this machine.
type loopback struct{ engine.Access }

func (loopback) Dial(ctx context.Context, _ string, port int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

func portOf(listener net.Listener) int32 { return int32(listener.Addr().(*net.TCPAddr).Port) }

// wantProbe checks that a probe passes, or fails with some text.
func wantProbe(t *testing.T, what string, handler corev1.ProbeHandler, failure string) {
	t.Helper()
	target := Target{Engine: loopback{}, Slot: pod.Slot{Container: &corev1.Container{}}}
	err := target.probe(t.Context(), &corev1.Probe{ProbeHandler: handler, TimeoutSeconds: 60})
	if (err == nil) != (failure == "") || err != nil && !strings.Contains(err.Error(), failure) {
		t.Errorf("%s: got the error %v, want %q", what, err, failure)
	}
}

func TestGRPCProbe(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	services, server := grpchealth.NewServer(), grpc.NewServer()
	services.SetServingStatus("loader", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(server, services)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	for service, failure := range map[string]string{"": "", "loader": "NOT_SERVING", "absent": "unknown service"} {
		wantProbe(t, "service "+service, corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: portOf(listener), Service: &service}}, failure)
	}
}

func TestHTTPProbe(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("/here", http.RedirectHandler("/absent", http.StatusFound))
	routes.Handle("/away", http.RedirectHandler("//elsewhere.invalid/absent", http.StatusFound))
	routes.HandleFunc("trainer/ok", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("deep") != "1" || r.Header.Get("X-Token") != "t" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	for scheme, start := range map[corev1.URIScheme]func(http.Handler) *httptest.Server{"": httptest.NewServer, corev1.URISchemeHTTPS: httptest.NewTLSServer} {
		server := start(routes)
		t.Cleanup(server.Close)
		// A redirect is followed only on the same host; any other counts as a pass.
		for path, failure := range map[string]string{"ok?deep=1": "", "/ok": "400", "/here": "404", "/away": ""} {
			wantProbe(t, string(scheme)+" "+path, corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
				Scheme: scheme, Port: intstr.FromInt32(portOf(server.Listener)), Path: path,
				HTTPHeaders: []corev1.HTTPHeader{{Name: "Host", Value: "trainer"}, {Name: "X-Token", Value: "t"}},
			}}, failure)
		}
	}
}
