package pod

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
)

// VolumeNames lists the volumes that a replica's pod may have in its engine, and those of them that are in memory.
func VolumeNames(job *spec.Job, r spec.Replica, scratch int) (all, memory []string) {
	for _, v := range job.Role(r.Role).Template.Spec.Volumes {
		if all = append(all, volumeName(r, scratch, v.Name)); inMemory(v) {
			memory = append(memory, all[len(all)-1])
		}
	}
	return all, memory
}

func volumeName(r spec.Replica, scratch int, name string) string {
	return fmt.Sprintf("%s.%s.%d", r, name, scratch)
}

// inMemory reports whether a volume must stay off the disk.
func inMemory(v corev1.Volume) bool {
	return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumMemory ||
		slices.ContainsFunc(projection(v).Sources, func(s corev1.VolumeProjection) bool { return s.Secret != nil })
}

// memoryVolumes leaves out those that no container mounts, as the kubelet does.
func memoryVolumes(pod *corev1.PodSpec) []corev1.Volume {
	mounted := map[string]bool{}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, m := range c.VolumeMounts {
			mounted[m.Name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(pod.Volumes), func(v corev1.Volume) bool { return !mounted[v.Name] || !inMemory(v) })
}

// memoryMounts are the holder's: a memory volume lasts only while it is mounted.
func (p pod) memoryMounts(run string) ([]engine.Mount, error) {
	var mounts []engine.Mount
	env := newEnvironment()
	for _, v := range memoryVolumes(p.spec) {
		mount, err := p.source(run, v, env)
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", v.Name, err)
		}
		mount.Path, mount.ReadOnly = "/volumes/"+v.Name, false
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

func (p pod) mounts(run string, c *corev1.Container, env *environment) ([]engine.Mount, error) {
	var mounts []engine.Mount
	volumes := make(map[string]int, len(p.spec.Volumes))
	for i, v := range p.spec.Volumes {
		volumes[v.Name] = i
	}
	for _, m := range c.VolumeMounts {
		v := p.spec.Volumes[volumes[m.Name]]
		mount, err := p.source(run, v, env)
		if err == nil {
			mount.SubPath, err = subPath(m, env)
		}
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", v.Name, err)
		}
		mount.Path, mount.ReadOnly = path.Join("/", m.MountPath), mount.ReadOnly || m.ReadOnly
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

var reference = regexp.MustCompile(`\$\([^)]*\)`)

func subPath(m corev1.VolumeMount, env *environment) (string, error) {
	if m.SubPathExpr == "" {
		return m.SubPath, nil
	}
	for _, ref := range reference.FindAllString(m.SubPathExpr, -1) {
		if value := env.expand(ref); env.overflows() {
			return "", errTooMuchText
		} else if value == ref || value == "" {
			return "", fmt.Errorf("subPathExpr uses %s, which is unset or empty; set it in the container's env", ref)
		}
	}
	expanded := env.expand(m.SubPathExpr)
	if !filepath.IsLocal(expanded) {
		return "", fmt.Errorf("subPathExpr %q leads out of the volume; it must give a relative path with no .. in it", m.SubPathExpr)
	}
	return expanded, nil
}

// source is what stands behind a volume, as a mount with no path yet.
func (p pod) source(run string, v corev1.Volume, env *environment) (mount engine.Mount, err error) {
	if v.HostPath != nil {
		made := v.HostPath.Type == nil || *v.HostPath.Type == corev1.HostPathUnset || *v.HostPath.Type == corev1.HostPathDirectoryOrCreate
		return engine.Mount{HostPath: v.HostPath.Path, MakeDir: made}, nil
	}
	if claim, ok := spec.ClaimName(v); ok {
		readOnly := v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly || v.NFS != nil && v.NFS.ReadOnly || v.CSI != nil && isTrue(v.CSI.ReadOnly)
		return engine.Mount{HostPath: p.ClaimDir(p.record.Machine, claim), MakeDir: true, ReadOnly: readOnly}, nil
	}

	mount.Volume = &engine.Volume{Name: volumeName(p.replica, p.record.Scratch, v.Name), Memory: inMemory(v), Mode: fs.ModePerm}
	if group := p.podSecurity().FSGroup; group != nil {
		mount.Volume.Group, mount.Volume.Mode = int(*group), fs.ModePerm|fs.ModeSetgid
	}
	if projected := projection(v); len(projected.Sources) > 0 {
		mount.ReadOnly = true
		mount.Volume.Files, err = p.files(run, projected, env)
	} else if v.EmptyDir != nil && mount.Volume.Memory {
		mount.Volume.Size = p.memoryVolumeSize(v.EmptyDir)
	}
	return mount, err
}

// memoryVolumeSize is the least of the node's memory, the pod's limit and the volume's own.
func (p pod) memoryVolumeSize(dir *corev1.EmptyDirVolumeSource) int64 {
	node := p.Allocatable[p.record.Node]
	sizes := []int64{node.Memory().Value(), 0}
	for _, c := range p.spec.Containers {
		if c.Resources.Limits.Memory().IsZero() {
			sizes[1] = 0
			break
		}
		sizes[1] += c.Resources.Limits.Memory().Value()
	}
	if dir.SizeLimit != nil {
		sizes = append(sizes, dir.SizeLimit.Value())
	}
	if sizes = slices.DeleteFunc(sizes, func(size int64) bool { return size == 0 }); len(sizes) == 0 {
		return 0
	}
	return slices.Min(sizes)
}
