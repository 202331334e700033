{{template "paths.sh" .}}
{{- if .After}}
packages >$dir/packages.after
echo {{.System}} >etc/primetime/system
sync
{{- else}}
[ -e $dir/packages.before ] || { packages >$dir/packages.new && mv $dir/packages.new $dir/packages.before; }
cat $dir/baked 2>/dev/null || true
{{- end}}
