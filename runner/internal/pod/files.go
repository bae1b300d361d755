package pod

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// projection gives any volume that is filled from objects as a projected one.
// For other volumes it has no sources.
func projection(v corev1.Volume) corev1.ProjectedVolumeSource {
	one := func(mode *int32, source corev1.VolumeProjection) corev1.ProjectedVolumeSource {
		return corev1.ProjectedVolumeSource{DefaultMode: mode, Sources: []corev1.VolumeProjection{source}}
	}
	switch {
	case v.Projected != nil:
		return *v.Projected
	case v.ConfigMap != nil:
		source := &corev1.ConfigMapProjection{LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items}
		return one(v.ConfigMap.DefaultMode, corev1.VolumeProjection{ConfigMap: source})
	case v.Secret != nil:
		source := &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Items: v.Secret.Items}
		return one(v.Secret.DefaultMode, corev1.VolumeProjection{Secret: source})
	case v.DownwardAPI != nil:
		return one(v.DownwardAPI.DefaultMode, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}})
	}
	return corev1.ProjectedVolumeSource{}
}

// files are a projected volume's. Of two with one path, the later stays.
func (p pod) files(run string, volume corev1.ProjectedVolumeSource, env *environment) ([]engine.File, error) {
	files := map[string]engine.File{}
	add := func(path string, mode *int32, data []byte) {
		bits := *cmp.Or(mode, volume.DefaultMode, new(corev1.ProjectedVolumeSourceDefaultMode))
		if p.podSecurity().FSGroup != nil {
			bits |= 0o440
		}
		files[path] = engine.File{Path: path, Mode: fs.FileMode(bits).Perm(), Data: data}
	}
	addKeys := func(data map[string][]byte, items []corev1.KeyToPath) {
		for _, item := range items {
			if value, found := data[item.Key]; found {
				add(item.Path, item.Mode, value)
			}
		}
		if len(items) == 0 {
			for key, value := range data {
				add(key, nil, value)
			}
		}
	}

	for _, source := range volume.Sources {
		switch {
		case source.ConfigMap != nil:
			addKeys(p.Objects.ConfigMaps[source.ConfigMap.Name], source.ConfigMap.Items)
		case source.Secret != nil:
			addKeys(p.Objects.Secrets[source.Secret.Name], source.Secret.Items)
		case source.DownwardAPI != nil:
			for _, item := range source.DownwardAPI.Items {
				value, _, err := p.valueFrom(run, &corev1.Container{}, &corev1.EnvVarSource{FieldRef: item.FieldRef, ResourceFieldRef: item.ResourceFieldRef})
				if err != nil {
					return nil, err
				}
				const emptyFile = 512 // Even that costs something.
				if env.made += emptyFile + len(value); env.overflows() {
					return nil, errTooMuchText
				}
				add(item.Path, item.Mode, []byte(value))
			}
		}
	}
	return slices.SortedFunc(maps.Values(files), func(a, b engine.File) int { return cmp.Compare(a.Path, b.Path) }), nil
}
