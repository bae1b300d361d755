package health

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func (t Target) probe(ctx context.Context, probe *corev1.Probe) error {
	timeout := seconds(cmp.Or(probe.TimeoutSeconds, 1))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var err error
	switch {
	case probe.Exec != nil:
		err = t.exec(ctx, t.Slot.ProbeCommand(probe.Exec))
	case probe.HTTPGet != nil:
		err = t.httpGet(ctx, probe.HTTPGet, http.StatusBadRequest)
	case probe.TCPSocket != nil:
		err = t.connect(ctx, probe.TCPSocket.Port)
	case probe.GRPC != nil:
		err = t.grpc(ctx, probe.GRPC)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s", timeout)
	}
	return err
}

func (t Target) hook(ctx context.Context, hook *corev1.LifecycleHandler) error {
	switch {
	case hook == nil:
	case hook.Exec != nil:
		return t.exec(ctx, hook.Exec.Command)
	case hook.Sleep != nil:
		return sleep(ctx, seconds(int32(min(hook.Sleep.Seconds, math.MaxInt32))))
	case hook.HTTPGet != nil:
		// To the kubelet, any answer means that the hook was delivered.
		err := t.httpGet(ctx, hook.HTTPGet, math.MaxInt)
		if !errors.Is(err, engine.ErrNoRoute) {
			return err
		}
		t.Warn("HookSkipped", "an httpGet hook was not run, since "+err.Error())
	}
	return nil
}

func (t Target) exec(ctx context.Context, args []string) error {
	var output head
	code, err := t.Engine.Exec(ctx, t.Name, engine.Command{Args: args, Stdout: &output, Stderr: &output})
	if err != nil || code == 0 {
		return err
	}
	return errors.New(strings.TrimSuffix(fmt.Sprintf("the command exited with code %d: %s", code, output.String()), ": "))
}

func (t Target) dial(ctx context.Context, port intstr.IntOrString) (net.Conn, error) {
	number := port.IntValue()
	for _, p := range t.Slot.Container.Ports {
		if port.Type == intstr.String && p.Name == port.StrVal {
			number = int(p.ContainerPort)
		}
	}
	if number == 0 {
		return nil, fmt.Errorf("the container has no port named %q", port.String())
	}
	return t.Engine.Dial(ctx, t.Name, cmp.Or(t.Ports[number], number))
}

func (t Target) connect(ctx context.Context, port intstr.IntOrString) error {
	conn, err := t.dial(ctx, port)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (t Target) httpGet(ctx context.Context, get *corev1.HTTPGetAction, firstBadStatus int) error {
	host := cmp.Or(get.Host, "localhost")
	if port := get.Port.IntValue(); port != 0 {
		host = net.JoinHostPort(host, strconv.Itoa(port))
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+host+"/"+strings.TrimPrefix(get.Path, "/"), nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)

	client := http.Client{
		Transport: &http.Transport{
			DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return t.dial(ctx, get.Port) },
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // as the kubelet: a pod has no name to verify
			DisableKeepAlives: true,
		},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Host != request.URL.Host || len(via) >= 10 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // the URL in it would only mislead
	}
	defer response.Body.Close()
	if response.StatusCode >= firstBadStatus {
		return fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	return nil
}

func (t Target) grpc(ctx context.Context, action *corev1.GRPCAction) error {
	// Dialled here, since gRPC would flatten the engine's error to text.
	conn, err := t.dial(ctx, intstr.FromInt32(action.Port))
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }))
	if err != nil {
		return err
	}
	defer client.Close()

	request := &grpc_health_v1.HealthCheckRequest{Service: *cmp.Or(action.Service, new(""))}
	response, err := grpc_health_v1.NewHealthClient(client).Check(ctx, request)
	if err == nil && response.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return fmt.Errorf("the service is %s", response.GetStatus())
	}
	return err
}

// head keeps the start of a command's output, for an error message.
type head struct {
	mu   sync.Mutex
	text []byte
}

func (h *head) Write(p []byte) (int, error) {
	const limit = 64 << 10 // enough to hold a Secret whole, so that it can be found and hidden
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text = append(h.text, p[:min(len(p), limit-len(h.text))]...)
	return len(p), nil
}

func (h *head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.TrimSpace(string(h.text))
}
