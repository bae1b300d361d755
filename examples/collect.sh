#!/bin/sh
# Gathers what `tfrun explain` and `tfrun replay` need about one training job.
# It only reads, takes no Secrets, and goes on without whatever it may not read.
set -eu

if [ $# -lt 2 ] || [ $# -gt 3 ]; then
	echo "usage: $0 NAMESPACE JOB [DIR]" >&2
	exit 2
fi
namespace=$1 job=$2 dir=${3:-$2-dump}

fail() {
	echo "collect.sh: $*" >&2
	exit 2
}

# Names from the cluster become arguments and file names, so nothing else may pass for one.
is_name() {
	case $1 in
	'' | [!a-z0-9]* | *[!a-z0-9.-]*) return 1 ;;
	esac
}

is_name "$namespace" || fail "'$namespace' is not a namespace's name"
is_name "$job" || fail "'$job' is not a job's name"
command -v kubectl >/dev/null || fail "kubectl is not on PATH"
[ ! -e "$dir" ] || fail "$dir exists; remove it, or name another directory"
umask 077 # variables and logs may hold credentials
set -f
mkdir -p -- "$dir/logs"
cd -- "$dir"

k() { kubectl --namespace "$namespace" --request-timeout=60s "$@"; }

# try FILE ARG... keeps kubectl's output, or else leaves the reason in $why.
try() {
	file=$1
	shift
	why=$(k "$@" 2>&1 >"$file") && return
	rm -f "$file"
	return 1
}

save() { try "$@" || echo "collect.sh: going on without $1: $why" >&2; }

# names TEMPLATE ARG... lists the names that a JSONPath template picks, each once.
names() {
	template=$1
	shift
	for name in $(k get "$@" -o "jsonpath=$template" 2>/dev/null | tr ' ' '\n' | sort -u); do
		if is_name "$name"; then echo "$name"; fi
	done
}

found='' denied=''
for kind in tfjob pytorchjob xgboostjob jaxjob paddlejob mpijob; do
	if try job.yaml get "$kind.kubeflow.org" "$job" -o yaml; then
		found=$kind.kubeflow.org
		break
	fi
	case $why in
	*NotFound* | *"have a resource type"*) ;;
	*) denied=${denied:-$why} ;;
	esac
done
[ -n "$found" ] || echo "collect.sh: going on without job.yaml: ${denied:-there is no such job}" >&2

# Older operators have other labels. The last of them is also a batch Job's.
pods=
for label in training.kubeflow.org/job-name tf-job-name pytorch-job-name job-name; do
	pods=$(names '{.items[*].metadata.name}' pods -l "$label=$job")
	[ -z "$pods" ] || break
done
save pods.yaml get pods -l "$label=$job" -o yaml

# All of the namespace's, since those of a pod that is gone can't be selected.
save events.yaml get events -o yaml
try podgroup.yaml get podgroups.scheduling.volcano.sh "$job" -o yaml ||
	try podgroup.yaml get podgroups.scheduling.x-k8s.io "$job" -o yaml || true

for pod in $pods; do
	for container in $(names '{.spec.initContainers[*].name} {.spec.containers[*].name}' pod "$pod"); do
		save "logs/$pod.$container.log" logs "$pod" -c "$container" --timestamps --tail=2000
		# Only a container that has restarted has one.
		try "logs/$pod.$container.previous.log" logs "$pod" -c "$container" --timestamps --tail=2000 --previous || true
	done
done

if [ -n "$pods" ]; then
	for node in $(names '{.items[*].spec.nodeName}' pods -l "$label=$job"); do
		save "node-$node.yaml" get node "$node" -o yaml
	done
	set -- pods -l "$label=$job"
else
	set -- "$found" "$job"
fi
if [ -n "$pods$found" ]; then
	for name in $(names '{..configMap.name} {..configMapRef.name} {..configMapKeyRef.name}' "$@"); do
		[ "$name" = kube-root-ca.crt ] || save "configmap-$name.yaml" get configmap "$name" -o yaml
	done
elif ! grep -qs "name: $job" events.yaml; then
	fail "nothing about $namespace/$job could be read; check the name, the context and your permissions"
fi

echo "Wrote $dir. It has no Secrets, but variables, ConfigMaps and logs may hold credentials."
echo "Next: tfrun explain $dir"
