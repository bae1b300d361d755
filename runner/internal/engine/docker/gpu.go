package docker

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
)

const visibleDevices = "NVIDIA_VISIBLE_DEVICES="

// grantGPUs gives a container those cards and no others. NVIDIA's runtime obeys
// a variable that CUDA images set to "all", so that is always replaced.
func (e *Engine) grantGPUs(ctx context.Context, r *request, uuids []string, info *system.Info) error {
	visible := "void"
	if names, listed := cdiDevices(uuids, info); listed {
		r.host.DeviceRequests = []container.DeviceRequest{{Driver: "cdi", DeviceIDs: names}}
	} else if len(uuids) > 0 {
		if err := e.refusePodman(ctx); err != nil {
			return err
		}
		r.host.DeviceRequests = []container.DeviceRequest{{Driver: "nvidia", DeviceIDs: uuids, Capabilities: [][]string{{"gpu"}}}}
		visible = strings.Join(uuids, ",")
	}
	r.Env = slices.DeleteFunc(slices.Clone(r.Env), func(entry string) bool { return strings.HasPrefix(entry, visibleDevices) })
	r.Env = append(r.Env, visibleDevices+visible)
	return nil
}

// CheckGPUs goes by signs, since the daemon doesn't say whether it has found NVIDIA's hook.
func (e *Engine) CheckGPUs(ctx context.Context, uuids []string, installed func(string) bool) (err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	info, err := e.knownInfo(ctx)
	if err != nil {
		return err
	}
	if _, listed := cdiDevices(uuids, &info.Info); listed {
		return nil
	}
	if err := e.refusePodman(ctx); err != nil {
		return err
	}
	if _, has := info.Runtimes["nvidia"]; has || installed("nvidia-container-runtime-hook") || installed("nvidia-cdi-hook") {
		return nil
	}
	return errors.New("nvidia-container-runtime-hook is not on the PATH, and Docker has no nvidia runtime; install the NVIDIA Container Toolkit and restart Docker")
}

// cdiDevices returns the cards' CDI names, if the daemon lists them all. Unlike
// the hook's devices, these survive a reload of systemd.
func cdiDevices(uuids []string, info *system.Info) (names []string, listed bool) {
	for _, uuid := range uuids {
		device := system.DeviceInfo{Source: "cdi", ID: "nvidia.com/gpu=" + uuid}
		if !slices.Contains(info.DiscoveredDevices, device) {
			return nil, false
		}
		names = append(names, device.ID)
	}
	return names, len(names) > 0
}

func (e *Engine) refusePodman(ctx context.Context) error {
	version, err := e.api.ServerVersion(ctx)
	for _, component := range version.Components {
		if strings.HasPrefix(component.Name, "Podman") {
			return errors.New("this daemon is Podman, which would ignore the request for GPUs and run on CPUs; use Docker Engine")
		}
	}
	return err
}
