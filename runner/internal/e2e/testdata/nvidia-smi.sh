#!/bin/sh
# A stand-in for nvidia-smi. Beside the name that it is called by, the file gpus
# has a UUID a line, and gpu-programs has lines of "UUID PID NAME".
dir=$(dirname "$0") table=gpus fields='' format=''
for arg; do
	case $arg in
	-L | --list-gpus) exec awk '{ print "GPU " NR - 1 ": Stand-in GPU (UUID: " $1 ")" }' "$dir/gpus" ;;
	--query-gpu=*) fields=${arg#*=} ;;
	--query-compute-apps=*) table=gpu-programs fields=${arg#*=} ;;
	--format=*) format=${arg#*=} ;;
	*) echo "the stand-in nvidia-smi doesn't know $arg" >&2 && exit 2 ;;
	esac
done

exec awk -v fields="$fields" -v format="$format" -v table="$table" '
BEGIN {
	count = split(fields, wanted, ",")
	mib = format ~ /nounits/ ? "" : " MiB"
	if (format !~ /noheader/) { gsub(",", ", ", fields); print fields }
}
{
	value["uuid"] = value["gpu_uuid"] = $1
	value["index"] = NR - 1
	value["pid"] = $2
	value["process_name"] = $3
	value["gpu_name"] = "Stand-in GPU"
	value["name"] = table == "gpus" ? value["gpu_name"] : $3
	value["driver_version"] = "550.54.15"
	value["compute_mode"] = "Default"
	value["memory.total"] = value["memory.free"] = 16384 mib
	value["memory.used"] = 0 mib
	value["used_memory"] = value["used_gpu_memory"] = 1024 mib
	for (i = 1; i <= count; i++)
		printf "%s%s", (wanted[i] in value ? value[wanted[i]] : "[N/A]"), (i < count ? ", " : "\n")
}' "$dir/$table"
