package runner

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
)

// proxyVariables are those that gRPC, and so TensorFlow and JAX, or common HTTP clients obey.
var proxyVariables = []string{"grpc_proxy", "https_proxy", "http_proxy", "all_proxy"}

// warnOfProxies names a variable that would send traffic between peers to a proxy, where it hangs in silence.
func (d *draft) warnOfProxies(pods *pod.Gang, containers []engine.Container) {
	peers := pods.PeerHosts()
	for _, c := range containers {
		if c.ID.Container != d.setup.Job.MainContainer() || len(pods.Replicas) < 2 {
			continue
		}
		env := map[string]string{}
		var names []string
		for _, entry := range slices.Concat(d.secrets.Environ, d.imageEnv[d.mainImage(c.ID.Role)], c.Env) {
			key, value, _ := strings.Cut(entry, "=")
			if env[strings.ToLower(key)] = value; slices.Contains(proxyVariables, strings.ToLower(key)) {
				names = append(names, key)
			}
		}
		names = slices.DeleteFunc(names, func(name string) bool { return env[strings.ToLower(name)] == "" })
		exempt := strings.Split(env["no_proxy"]+","+env["no_grpc_proxy"], ",")
		caught := slices.DeleteFunc(slices.Clone(peers), func(host string) bool {
			return slices.ContainsFunc(exempt, func(rule string) bool { return exempts(strings.TrimSpace(rule), host) })
		})
		if len(names) == 0 || len(caught) == 0 {
			continue
		}
		if strings.HasSuffix(caught[0], ".svc") {
			caught = []string{".svc"}
		}
		d.note(spec.Note{
			Field: d.setup.Job.PodField(c.ID.Role), Treatment: spec.Missing, Warning: true,
			Message: fmt.Sprintf("%s is set, and no_proxy doesn't cover the peers, so their traffic may go to the proxy and hang; add %s to no_proxy",
				names[0], strings.Join(caught, ",")),
		})
		return // one fix, such as -e no_proxy=..., serves all roles
	}
}

func (d *draft) mainImage(role string) string {
	for _, c := range d.setup.Job.Role(role).Template.Spec.Containers {
		if c.Name == d.setup.Job.MainContainer() {
			return c.Image
		}
	}
	return ""
}

// exempts reports whether one entry of no_proxy covers a host.
func exempts(rule, host string) bool {
	if prefix, err := netip.ParsePrefix(rule); err == nil {
		address, err := netip.ParseAddr(host)
		return err == nil && prefix.Contains(address)
	}
	domain := strings.TrimLeft(rule, "*.")
	return rule == "*" || domain != "" && (host == domain || strings.HasSuffix(host, "."+domain))
}
