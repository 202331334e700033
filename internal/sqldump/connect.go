package sqldump

import (
	"database/sql"
	"time"

	"github.com/go-sql-driver/mysql"
)

// Login says how to reach a server. An empty Database selects none.
type Login struct {
	Network, Address, User, Password, Database string
	TLS                                        string // the driver's name for a mode; empty for none
}

// Open returns a pool, which dials at first use.
func (l Login) Open() *sql.DB {
	settings := mysql.NewConfig()
	settings.Net, settings.Addr, settings.User, settings.Passwd, settings.DBName = l.Network, l.Address, l.User, l.Password, l.Database
	settings.InterpolateParams, settings.MaxAllowedPacket, settings.Logger = true, MaxStatementBytes, &mysql.NopLogger{}
	settings.TLSConfig, settings.Timeout = l.TLS, 10*time.Second
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		panic(err) // only for settings that no caller makes
	}
	return sql.OpenDB(connector)
}
