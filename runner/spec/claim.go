package spec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// networkVolumes are the kinds of volume that a cluster reaches over a network, and that a directory stands in for here.
var networkVolumes = []string{
	"awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "csi", "fc", "flexVolume", "flocker", "gcePersistentDisk",
	"glusterfs", "iscsi", "nfs", "photonPersistentDisk", "portworxVolume", "quobyte", "rbd", "scaleIO", "storageos", "vsphereVolume",
}

// ClaimName is the name by which a directory is given for a volume: a claim's
// claimName, or a network volume's own name. In a loaded job it is safe as one path element.
func ClaimName(v corev1.Volume) (name string, ok bool) {
	if claim := v.PersistentVolumeClaim; claim != nil {
		return claim.ClaimName, true
	}
	if sources := setPointers(v.VolumeSource); len(sources) == 1 && slices.Contains(networkVolumes, sources[0]) {
		return v.Name, true
	}
	return "", false
}

// Claims lists, in order, the ClaimName of each volume that has one and that some container mounts.
func (j *Job) Claims() []string {
	var names []string
	for i := range j.Roles {
		pod := &j.Roles[i].Template.Spec
		mounts := countMounts(pod)
		for _, volume := range pod.Volumes {
			if name, ok := ClaimName(volume); ok && mounts[volume.Name] > 0 {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// countMounts is by volume. The kubelet sets up only those that have any.
func countMounts(pod *corev1.PodSpec) map[string]int {
	mounts := map[string]int{}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range c.VolumeMounts {
			mounts[mount.Name]++
		}
	}
	return mounts
}
