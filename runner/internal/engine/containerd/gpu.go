//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"tags.cncf.io/container-device-interface/pkg/cdi"
)

// grantGPUs gives a container those cards and no others. NVIDIA's runtime would
// add those of a variable that CUDA images set to "all", so that is always void.
func grantGPUs(spec *specs.Spec, uuids []string) error {
	if len(uuids) > 0 {
		if err := injectGPUs(spec, uuids); err != nil {
			return err
		}
	}
	spec.Process.Env = withEnv(spec.Process.Env, "NVIDIA_VISIBLE_DEVICES=void")
	return nil
}

func (h *handle) CheckGPUs(_ context.Context, uuids []string, _ func(string) bool) error {
	return injectGPUs(&specs.Spec{}, uuids)
}

func injectGPUs(spec *specs.Spec, uuids []string) error {
	devices, err := cdi.NewCache(cdi.WithAutoRefresh(false))
	if err != nil {
		return err
	}
	names := make([]string, len(uuids))
	for i, uuid := range uuids {
		names[i] = "nvidia.com/gpu=" + uuid
	}
	unknown, err := devices.InjectDevices(spec, names...)
	if len(unknown) == 0 {
		return err
	}
	err = fmt.Errorf("no CDI spec in %s names %s; run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` (NVIDIA Container Toolkit 1.15 or later)",
		strings.Join(cdi.DefaultSpecDirs, " or "), strings.Join(unknown, ", "))
	// A spec that can't be read may be the one that does.
	return errors.Join(err, devices.Refresh())
}
