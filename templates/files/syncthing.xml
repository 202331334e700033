<configuration version="37">
    <!-- Syncthing rounds a shorter delay to none. It then misses files in new folders, and can spin on a whole core. -->
    <folder id="shared" path="{{.Folder}}" type="sendreceive" rescanIntervalS="60" fsWatcherEnabled="true" fsWatcherDelayS="1" fsWatcherTimeoutS="1" autoNormalize="false">
        {{- range .Devices}}
        <device id="{{.ID}}"></device>
        {{- end}}
        <minDiskFree unit="MB">100</minDiskFree>
        <maxConflicts>-1</maxConflicts>
        <pullerPauseS>2</pullerPauseS>
        <scanProgressIntervalS>-1</scanProgressIntervalS>
        <caseSensitiveFS>true</caseSensitiveFS>
    </folder>
    {{- range .Devices}}
    <device id="{{.ID}}" name="{{.Name}}" certName="{{.Name}}" compression="never"><address>{{or .Address "dynamic"}}</address></device>
    {{- end}}
    <gui enabled="true" tls="false">
        <address>{{.Socket}}</address>
        <apikey>{{.Key}}</apikey>
    </gui>
    <!-- It talks to the fleet's own nodes, and to nothing else. -->
    <options>
        <listenAddress>tcp4://{{.Listen}}</listenAddress>
        <globalAnnounceEnabled>false</globalAnnounceEnabled>
        <localAnnounceEnabled>false</localAnnounceEnabled>
        <relaysEnabled>false</relaysEnabled>
        <natEnabled>false</natEnabled>
        <stunKeepaliveStartS>0</stunKeepaliveStartS>
        <urAccepted>-1</urAccepted>
        <crashReportingEnabled>false</crashReportingEnabled>
        <autoUpgradeIntervalH>0</autoUpgradeIntervalH>
        <startBrowser>false</startBrowser>
        <reconnectionIntervalS>5</reconnectionIntervalS>
        <progressUpdateIntervalS>-1</progressUpdateIntervalS>
        <setLowPriority>false</setLowPriority>
    </options>
</configuration>
