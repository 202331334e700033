{{template "paths.sh" .}}
{{- if .After}}
exec 8>/run/primetime-install.lock # a script whose connection broke may still be running
flock 8
packages >$dir/packages.after
packages installed | comm -12 - $dir/packages.removed >$dir/packages.revived 2>/dev/null || true
{{- if not .Failed}}
echo {{.System}} >etc/primetime/system
{{- end}}
sync
{{- else}}
if [ ! -e $dir/packages.before ]; then
    packages config-files >$dir/packages.removed
    packages >$dir/packages.new && mv $dir/packages.new $dir/packages.before
elif [ -e $dir/packages.after ]; then # what has come since the last attempt is the administrator's
    packages | comm -23 - $dir/packages.after | sort -u - $dir/packages.before >$dir/packages.new
    mv $dir/packages.new $dir/packages.before && rm $dir/packages.after
fi
cat $dir/baked 2>/dev/null || true
{{- end}}
