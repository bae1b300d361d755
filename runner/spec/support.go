package spec

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// support says what tfrun does with one field.
type support struct {
	treatment string // "" for a field that works as on a cluster
	reason    string
	warning   bool
	// checked is set where any note comes from the code that acts on the field.
	checked bool
	// byNodeList is set for a field that is handled when there is a node list.
	byNodeList bool
}

func ignored(reason string) support { return support{treatment: Ignored, reason: reason} }

func changed(reason string) support { return support{treatment: Changed, reason: reason} }

func (s support) warns() support {
	s.warning = true
	return s
}

var (
	handled = support{}

	byNodeList       = support{treatment: Ignored, reason: "without a node list, every replica runs on this machine", byNodeList: true}
	noPlacement      = ignored("tfrun places replicas by capacity, and by the rules that a node must meet")
	noPriority       = ignored("a job has one priority, from its PriorityClass or --priority, and only --preempt lets it preempt")
	noClusterFile    = ignored("only a cluster can issue this file, so it is left out of the volume")
	noServiceAccount = ignored("there is no Kubernetes API here, so no account and no token")
	noClusterDNS     = ignored("peers' names come from a hosts file, and other names from the engine's resolver")
	noSecurityModule = ignored("the engine's own SELinux and AppArmor settings apply")
	noWindows        = ignored("tfrun runs Linux containers only")
	noDeviceClaims   = ignored("there are no device claims here; ask for nvidia.com/gpu under limits")
	noHostPort       = ignored("no port of a replica is published on the host")
	noOwner          = ignored("these files belong to root, and to the pod's fsGroup")
	noMountOption    = ignored("the engine's default mount options apply")
	noVolume         = changed("tfrun can't supply this kind of volume, and mounts an empty one; use -v to mount a directory there").warns()
)

type fields = map[string]support

// withPolicies adds the fields that every kind's spec has.
func withPolicies(own fields) fields {
	for name := range document.Fields(reflect.TypeFor[policies]()) {
		own[name] = support{treatment: Changed, reason: "is read as the field of runPolicy with this name", checked: true}
	}
	own["runPolicy"] = handled
	return own
}

func withNetworkVolumes(own fields) fields {
	for _, name := range networkVolumes {
		own[name] = support{treatment: Changed, reason: "a directory stands in for it: --claim NAME=DIR, or a lasting one of tfrun's", checked: true}
	}
	return own
}

// supportTable has every field of each type in it. A type that is reached only
// through handled fields, and is not in it, is handled whole.
var supportTable = map[reflect.Type]fields{
	reflect.TypeFor[tfJobSpec]():      withPolicies(fields{"tfReplicaSpecs": handled, "successPolicy": handled, "enableDynamicWorker": handled}),
	reflect.TypeFor[pyTorchJobSpec](): withPolicies(fields{"pytorchReplicaSpecs": handled, "nprocPerNode": handled, "elasticPolicy": handled}),
	reflect.TypeFor[xgboostJobSpec](): withPolicies(fields{"xgbReplicaSpecs": handled}),
	reflect.TypeFor[jaxJobSpec]():     withPolicies(fields{"jaxReplicaSpecs": handled}),
	reflect.TypeFor[paddleJobSpec](): withPolicies(fields{
		"paddleReplicaSpecs": handled, "elasticPolicy": ignored("the operator passes none of it on to a PaddleJob's pods"),
	}),
	reflect.TypeFor[ElasticPolicy](): {
		"minReplicas": handled, "maxReplicas": handled, "maxRestarts": handled, "nProcPerNode": handled, "standalone": handled,
		"rdzvBackend": handled, "rdzvHost": handled, "rdzvPort": handled, "rdzvId": handled, "rdzvConf": handled,
		"metrics": ignored("there is no autoscaler here, so the number of workers stays as it is"),
	},
	reflect.TypeFor[runPolicy](): {
		"backoffLimit": handled, "activeDeadlineSeconds": handled, "schedulingPolicy": handled,
		"cleanPodPolicy":          ignored("tfrun stops every replica after the verdict, and keeps the logs"),
		"ttlSecondsAfterFinished": ignored("a run's history stays until it is removed"),
		"suspend":                 ignored("tfrun up always runs the job"),
		"managedBy":               ignored("tfrun runs the job itself"),
	},
	reflect.TypeFor[SchedulingPolicy](): {
		"minAvailable":           ignored("tfrun always starts the whole gang or none of it"),
		"minResources":           ignored("tfrun reserves what the replicas request"),
		"queue":                  ignored("tfrun has one queue"),
		"priorityClass":          handled,
		"scheduleTimeoutSeconds": ignored("a job waits in tfrun's queue until it fits"),
	},
	reflect.TypeFor[replicaSpec]():            {"replicas": handled, "restartPolicy": handled, "template": handled},
	reflect.TypeFor[corev1.PodTemplateSpec](): {"metadata": handled, "spec": handled},
	reflect.TypeFor[corev1.PodSpec](): {
		"containers": handled, "initContainers": handled, "volumes": handled, "securityContext": handled,
		"hostNetwork": handled, "hostPID": handled, "hostIPC": handled, "hostname": handled, "hostAliases": handled,
		"terminationGracePeriodSeconds": handled, "priorityClassName": handled, "imagePullSecrets": handled,
		"restartPolicy":       {treatment: Changed, reason: "is replaced by the role's restartPolicy, as on a cluster", checked: true},
		"ephemeralContainers": {treatment: "refused", reason: "can't be set when a pod is created", checked: true},

		"resources": changed("the pod's requests are reserved, but only its containers' own limits are enforced"),
		"overhead":  changed("is added to the pod's request, though there is no RuntimeClass that needs it"),

		"nodeSelector": byNodeList, "affinity": byNodeList, "tolerations": byNodeList,
		"nodeName": noPlacement, "topologySpreadConstraints": noPlacement,
		"priority": noPriority, "preemptionPolicy": noPriority,
		"serviceAccountName": noServiceAccount, "serviceAccount": noServiceAccount, "automountServiceAccountToken": noServiceAccount,
		"dnsPolicy": noClusterDNS, "dnsConfig": noClusterDNS, "subdomain": noClusterDNS,
		"resourceClaims":        noDeviceClaims,
		"os":                    noWindows,
		"activeDeadlineSeconds": ignored("a pod has no deadline of its own here; set the job's runPolicy.activeDeadlineSeconds"),
		"schedulerName":         ignored("tfrun schedules the gang itself"),
		"schedulingGroup":       ignored("tfrun schedules the gang itself"),
		"schedulingGates":       ignored("there is no controller here to lift a gate"),
		"readinessGates":        ignored("there is no controller here to set a pod's conditions"),
		"evictionResponders":    ignored("there is no controller here to answer an eviction"),
		"runtimeClassName":      ignored("the engine's default runtime is used"),
		"enableServiceLinks":    ignored("there are no Services here to make variables from"),
		"shareProcessNamespace": ignored("each container sees only its own processes"),
		"hostUsers":             ignored("the engine's own user namespace setting applies"),
		"setHostnameAsFQDN":     ignored("the host name is the pod's name, or its hostname field"),
		"hostnameOverride":      ignored("the host name is the pod's name, or its hostname field"),
	},
	reflect.TypeFor[corev1.Affinity]():        {"nodeAffinity": handled, "podAntiAffinity": handled, "podAffinity": noPlacement},
	reflect.TypeFor[corev1.NodeAffinity]():    {requiredTerms: handled, preferredTerms: noPlacement},
	reflect.TypeFor[corev1.PodAntiAffinity](): {requiredTerms: handled, preferredTerms: noPlacement},
	reflect.TypeFor[corev1.PodAffinityTerm](): {
		"labelSelector": handled,
		"topologyKey":   {treatment: Changed, reason: "a term counts only if this is " + corev1.LabelHostname, checked: true},
		"namespaces":    handled, "namespaceSelector": handled, "matchLabelKeys": handled, "mismatchLabelKeys": handled,
	},
	reflect.TypeFor[corev1.PodSecurityContext](): {
		"runAsUser": handled, "runAsGroup": handled, "runAsNonRoot": handled, "fsGroup": handled,
		"supplementalGroups": handled, "sysctls": handled, "seccompProfile": handled,
		"seLinuxOptions": noSecurityModule, "seLinuxChangePolicy": noSecurityModule, "appArmorProfile": noSecurityModule,
		"windowsOptions":           noWindows,
		"supplementalGroupsPolicy": ignored("the groups that the image gives the user are always kept"),
		"fsGroupChangePolicy":      ignored("tfrun changes the owner of no existing file"),
	},
	reflect.TypeFor[corev1.Container](): {
		"name": handled, "image": handled, "imagePullPolicy": handled, "command": handled, "args": handled,
		"workingDir": handled, "ports": handled, "env": handled, "envFrom": handled, "resources": handled,
		"volumeMounts": handled, "restartPolicy": handled, "securityContext": handled, "stdin": handled, "tty": handled,
		"startupProbe": handled, "livenessProbe": handled, "readinessProbe": handled, "lifecycle": handled,
		"terminationMessagePath": handled, "terminationMessagePolicy": handled,
		"stdinOnce":          ignored("nothing attaches to a container's input"),
		"resizePolicy":       ignored("a running container is never resized"),
		"restartPolicyRules": ignored("the role's restartPolicy decides every restart"),
		"volumeDevices":      ignored("there are no block volumes here"),
	},
	reflect.TypeFor[corev1.ContainerPort](): {
		"name": handled, "containerPort": handled, "protocol": handled, "hostPort": noHostPort, "hostIP": noHostPort,
	},
	reflect.TypeFor[corev1.EnvVarSource](): {
		"fieldRef": handled, "resourceFieldRef": handled, "configMapKeyRef": handled, "secretKeyRef": handled,
		"fileKeyRef": ignored("tfrun doesn't read variables from a volume's files").warns(),
	},
	reflect.TypeFor[corev1.ResourceRequirements](): {"limits": handled, "requests": handled, "claims": noDeviceClaims},
	reflect.TypeFor[corev1.Lifecycle](): {
		"postStart": handled, "preStop": handled, "stopSignal": ignored("the image's stop signal is used"),
	},
	reflect.TypeFor[corev1.SecurityContext](): {
		"runAsUser": handled, "runAsGroup": handled, "runAsNonRoot": handled, "privileged": handled, "capabilities": handled,
		"readOnlyRootFilesystem": handled, "allowPrivilegeEscalation": handled, "seccompProfile": handled,
		"seLinuxOptions": noSecurityModule, "appArmorProfile": noSecurityModule, "windowsOptions": noWindows,
		"procMount": ignored("/proc is masked as the engine does by default"),
	},
	reflect.TypeFor[corev1.VolumeMount](): {
		"name": handled, "mountPath": handled, "readOnly": handled, "subPath": handled, "subPathExpr": handled,
		"mountPropagation": noMountOption, "recursiveReadOnly": noMountOption, "bindMountOptions": noMountOption,
	},
	// A Volume is a name and the fields of a VolumeSource.
	reflect.TypeFor[corev1.Volume](): withNetworkVolumes(fields{
		"name": handled, "hostPath": handled, "emptyDir": handled, "persistentVolumeClaim": handled,
		"configMap": handled, "secret": handled, "projected": handled, "downwardAPI": handled,
		"ephemeral": changed("acts as an emptyDir"), "image": noVolume, "gitRepo": noVolume,
	}),
	reflect.TypeFor[corev1.VolumeProjection](): {
		"configMap": handled, "secret": handled, "downwardAPI": handled,
		"serviceAccountToken": noClusterFile, "clusterTrustBundle": noClusterFile, "podCertificate": noClusterFile,
	},
	reflect.TypeFor[corev1.ConfigMapVolumeSource]():   {"name": handled, "items": handled, "optional": handled, "defaultMode": handled, "defaultUser": noOwner},
	reflect.TypeFor[corev1.SecretVolumeSource]():      {"secretName": handled, "items": handled, "optional": handled, "defaultMode": handled, "defaultUser": noOwner},
	reflect.TypeFor[corev1.DownwardAPIVolumeSource](): {"items": handled, "defaultMode": handled, "defaultUser": noOwner},
	reflect.TypeFor[corev1.ProjectedVolumeSource]():   {"sources": handled, "defaultMode": handled, "defaultUser": noOwner},
	reflect.TypeFor[corev1.KeyToPath]():               {"key": handled, "path": handled, "mode": handled, "user": noOwner},
	reflect.TypeFor[corev1.DownwardAPIVolumeFile]():   {"fieldRef": handled, "resourceFieldRef": handled, "path": handled, "mode": handled, "user": noOwner},
	reflect.TypeFor[corev1.EmptyDirVolumeSource](): {
		"medium": handled, "sizeLimit": handled, "mode": ignored("an emptyDir's mode is always 0777"),
	},
}

// noteFields gives a note for each field at or below v that is set, and that tfrun doesn't handle.
func (r *reader) noteFields(v reflect.Value, at *place) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Slice:
		for i := range min(v.Len(), at.Len()) {
			r.noteFields(v.Index(i), at.Index(i))
		}
	case reflect.Map:
		for _, key := range at.Keys() {
			r.noteFields(v.MapIndex(reflect.ValueOf(key).Convert(v.Type().Key())), at.Key(key))
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[metav1.ObjectMeta]() {
			r.noteTemplateMetadata(at)
			return
		}
		fields := document.Fields(v.Type())
		for _, key := range at.Keys() {
			index, known := fields[key]
			if !known || v.FieldByIndex(index).IsZero() {
				continue
			}
			if s := supportTable[v.Type()][key]; s == handled || s.checked || s.byNodeList && r.nodeList {
				r.noteFields(v.FieldByIndex(index), at.Key(key))
			} else {
				fieldAt := at.Key(key)
				r.note(Note{Line: fieldAt.Line, Field: fieldAt.Path(), Treatment: s.treatment, Message: s.reason, Warning: s.warning})
			}
		}
	default:
	}
}

func (r *reader) noteTemplateMetadata(at *place) {
	for _, key := range []string{"name", "generateName", "namespace"} {
		if at.Key(key).Text() != "" {
			r.inform(at.Key(key), Ignored, "a pod is named after its job, role and index, and is in the job's namespace")
		}
	}
}
