package docker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/go-connections/nat"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// request is a container as Docker's API describes it.
type request struct {
	container.Config
	host    container.HostConfig
	network network.NetworkingConfig
}

func isHolder(c engine.Container) bool { return c.ID.Container == engine.Holder }

// isMember says that a container lives in a holder's namespaces.
func isMember(c engine.Container) bool { return c.Pod.Holder != "" && !isHolder(c) }

// translate describes all of a container but its mounts.
func (e *Engine) translate(ctx context.Context, c engine.Container) (*request, error) {
	info, err := e.knownInfo(ctx)
	if err != nil {
		return nil, err
	}
	r := &request{
		Config: container.Config{
			Image: c.Image, Entrypoint: c.Command, Cmd: c.Args, Env: c.Env, WorkingDir: c.WorkingDir,
			OpenStdin: c.Stdin, Tty: c.TTY, Labels: c.ID.Labels(),
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		},
		host: container.HostConfig{
			Init:      new(false), // the daemon's default may differ
			Resources: resources(c, &info.Info),
			// A follower loses lines when a log rotates. The daemon's defaults
			// fill each option that is left out, and no size means "unlimited".
			LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{
				"max-size": "1000t", "max-file": "1", "compress": "false", "mode": "blocking",
			}},
		},
	}
	if err := r.joinPod(c, e.api.ClientVersion()); err != nil {
		return nil, err
	}
	if err := e.grantGPUs(ctx, r, c.GPUs, &info.Info); err != nil {
		return nil, err
	}
	if isHolder(c) {
		r.becomeHolder()
		return r, nil
	}
	r.secure(c.Security)
	r.User, err = e.user(ctx, c)
	return r, err
}

// resources keeps each figure within what Docker accepts.
func resources(c engine.Container, info *system.Info) container.Resources {
	result := container.Resources{CPUShares: min(max(c.CPURequestMilli*1024/1000, 2), 262144)}
	if c.CPULimitMilli > 0 && info.CPUCfsQuota {
		result.NanoCPUs = min(max(c.CPULimitMilli, 10), int64(info.NCPU)*1000) * 1e6
	}
	// Docker 29 lowered its default to 1,024, which data loaders pass. A rootless daemon can't raise it.
	if versions.GreaterThanOrEqualTo(info.ServerVersion, "29") && !slices.Contains(info.SecurityOptions, "name=rootless") {
		const openFiles = 1 << 19
		result.Ulimits = []*container.Ulimit{{Name: "nofile", Soft: openFiles, Hard: openFiles}}
	}
	if c.MemoryLimit > 0 {
		result.Memory = max(c.MemoryLimit, 6<<20)
		result.MemorySwap = result.Memory
	}
	return result
}

// joinPod sets the namespaces: the holder's for a member, else new ones.
func (r *request) joinPod(c engine.Container, apiVersion string) error {
	pod := c.Pod
	switch {
	case pod.HostIPC:
		r.host.IpcMode = container.IPCModeHost
	case isMember(c):
		r.host.IpcMode = container.IpcMode("container:" + pod.Holder)
	case isHolder(c):
		r.host.IpcMode = container.IPCModeShareable
	default:
		r.host.IpcMode = container.IPCModePrivate
	}
	if pod.HostPID {
		r.host.PidMode = "host"
	}
	if isMember(c) {
		r.host.NetworkMode = container.NetworkMode("container:" + pod.Holder)
		return nil
	}
	r.Hostname, r.host.ShmSize, r.host.Sysctls = pod.Hostname, pod.ShmSize, pod.Sysctls
	for _, host := range pod.Hosts {
		for _, name := range host.Names {
			r.host.ExtraHosts = append(r.host.ExtraHosts, name+":"+host.Address.String())
		}
	}
	if !pod.Subnet.IsValid() {
		return r.useHostNetwork(pod)
	}
	r.useRunNetwork(c, apiVersion)
	return nil
}

func (r *request) useHostNetwork(pod engine.Pod) error {
	r.host.NetworkMode = network.NetworkHost
	named := slices.ContainsFunc(pod.Hosts, func(host engine.Host) bool { return slices.Contains(host.Names, pod.Hostname) })
	if pod.Hostname != "" && !named {
		r.host.ExtraHosts = append(r.host.ExtraHosts, pod.Hostname+":127.0.0.1")
	}
	for _, port := range pod.Publish {
		if port.Local != port.Port {
			return fmt.Errorf("port %d can't be published as %d on the host's network; connect to port %[1]d itself", port.Port, port.Local)
		}
	}
	return nil
}

func (r *request) useRunNetwork(c engine.Container, apiVersion string) {
	name := networkName(c.ID.Run)
	endpoint := &network.EndpointSettings{IPAMConfig: &network.EndpointIPAMConfig{IPv4Address: c.Pod.Address.String()}}
	// With a new MAC, peers would keep sending to the last attempt's for half a minute.
	mac := append(net.HardwareAddr{0x02, 0x42}, c.Pod.Address.AsSlice()...).String()
	if versions.LessThan(apiVersion, "1.44") {
		r.MacAddress = mac //nolint:staticcheck // older daemons have only this field
	} else {
		endpoint.MacAddress = mac
	}
	r.host.NetworkMode = container.NetworkMode(name)
	r.network.EndpointsConfig = map[string]*network.EndpointSettings{name: endpoint}

	r.ExposedPorts, r.host.PortBindings = nat.PortSet{}, nat.PortMap{}
	for _, published := range c.Pod.Publish {
		port := nat.Port(fmt.Sprintf("%d/tcp", published.Port))
		r.ExposedPorts[port] = struct{}{}
		r.host.PortBindings[port] = append(r.host.PortBindings[port], nat.PortBinding{HostIP: "127.0.0.1", HostPort: strconv.Itoa(published.Local)})
	}
}

func (r *request) secure(s engine.Security) {
	r.host.Privileged, r.host.ReadonlyRootfs = s.Privileged, s.ReadOnlyRoot
	r.host.CapAdd, r.host.CapDrop = s.CapAdd, s.CapDrop
	for _, group := range s.Groups {
		r.host.GroupAdd = append(r.host.GroupAdd, strconv.FormatInt(group, 10))
	}
	if s.NoNewPrivileges {
		r.host.SecurityOpt = append(r.host.SecurityOpt, "no-new-privileges")
	}
	if !s.SeccompByDefault {
		r.host.SecurityOpt = append(r.host.SecurityOpt, "seccomp=unconfined")
	}
}

// user gives Docker's USER[:GROUP], which has no form for a group alone.
func (e *Engine) user(ctx context.Context, c engine.Container) (string, error) {
	switch user, group := c.Security.User, c.Security.Group; {
	case user != nil && group != nil:
		return fmt.Sprintf("%d:%d", *user, *group), nil
	case user != nil:
		return strconv.FormatInt(*user, 10), nil
	case group != nil:
		image, err := e.Image(ctx, c.Image)
		name, _, _ := strings.Cut(image.User, ":")
		return fmt.Sprintf("%s:%d", cmp.Or(name, "0"), *group), err
	}
	return "", nil
}
