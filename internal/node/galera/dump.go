package galera

import (
	"context"
	"io"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

// Dump writes a database as it was at one moment.
func Dump(ctx context.Context, request nodeapi.DumpRequest, output io.Writer) error {
	db := Root(request.Database)
	defer db.Close()
	// On the pool's one connection, so that the snapshot has all that the writer has acknowledged.
	if _, err := db.ExecContext(ctx, "SET wsrep_sync_wait = 1"); err != nil {
		return err
	}
	_, err := sqldump.Dump(ctx, db, request.Portable, output)
	return err
}

// Checksums sums up a database on this node.
func Checksums(ctx context.Context, database string) (nodeapi.Contents, error) {
	db := Root(database)
	defer db.Close()
	return sqldump.Checksums(ctx, db)
}

// CountTables counts a database's tables and views.
func CountTables(ctx context.Context, database string) (count int, err error) {
	db := Root("")
	defer db.Close()
	err = db.QueryRowContext(ctx, "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = ?", database).Scan(&count)
	return count, err
}
