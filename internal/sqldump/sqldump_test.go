package sqldump

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func split(text string) (statements []string, err error) {
	for s := newScanner(strings.NewReader(text), func([]byte) {}); ; {
		next, err := s.next()
		if errors.Is(err, errEnd) {
			return statements, nil
		} else if err != nil {
			return statements, err
		}
		statements = append(statements, string(next.text))
	}
}

func lex(text string) tokens { return (&lexer{rest: []byte(text), escapes: true, unwrap: true}).all() }

func TestSplitting(t *testing.T) {
	for text, want := range map[string][]string{
		"a; b ;\n;": {"a", "b "},
		"/*M!999999\\- enable the sandbox mode */ \n-- it's\n# it's\na ';' \";\" `;\\`;": {"a ';' \";\" `;\\`"},
		"a /* ; ' \n */ -- ; '\n 1--1;":               {"a /* ; ' \n */ -- ; '\n 1--1"},
		"delimiter $$\r\na; b$$\r\nDELIMITER ;\r\nc;": {"a; b", "c"},
		"/*!50717 only MySQL */;/*!40101 a ';' */;":   {"/*!40101 a ';' */"},
		"a '" + strings.Repeat("\\\\;", 1<<20) + "';": {"a '" + strings.Repeat("\\\\;", 1<<20) + "'"},
	} {
		if got, err := split(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%.80q gives %.80q, %v", text, got, err)
		}
	}
	for _, text := range []string{"a", "a ';", "a; /* b;", "DELIMITER ;;\na;"} {
		if _, err := split(text); err == nil {
			t.Errorf("%q was taken for whole", text)
		}
	}
}

func awkward(random *rand.Rand) []byte {
	pieces := []string{"'", "\\", "\"", "`", ";", "\n", "\r", "\x00", "\x1a", "/*", "*/", "-- ", "#", "(", ")", ",", "%", "_", "é", "\xff", "0", "n", "DELIMITER "}
	var value []byte
	for range random.IntN(8) {
		value = append(value, pieces[random.IntN(len(pieces))]...)
	}
	return value
}

func TestValuesStayValues(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 2000 {
		text, blob := awkward(random), awkward(random)
		name := "t" + string(awkward(random))
		insert := fmt.Sprintf("INSERT INTO %s VALUES (%s,%s,NULL), (_binary %[2]s,-1.5e3,f(1,')'))", Identifier(name), appendText(nil, text), appendBytes(nil, blob))
		if got, err := split(insert + ";\nnext;"); err != nil || !slices.Equal(got, []string{insert, "next"}) {
			t.Fatalf("%q splits into %q, %v", insert, got, err)
		}
		values := lexer{rest: []byte(insert), escapes: true}
		head := []token{values.next(), values.next(), values.next(), values.next()}
		var sum tally
		plain := sum.add(nil, values)
		if !plain || head[2].name() != name || sum.rows != 2 || sum.columns[0].sum != 2*uint64(crc32.ChecksumIEEE(text)) ||
			sum.columns[1].sum != uint64(crc32.ChecksumIEEE(blob))+uint64(crc32.ChecksumIEEE([]byte("-1.5e3"))) || sum.columns[2].forms != asOther {
			t.Fatalf("%q adds up to %+v", insert, sum)
		}
	}
}

func TestNoTextBreaksTheParsers(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	vocabulary := strings.Fields("CREATE TABLE DEFINER = @ ( ( ) ) , , KEY DEFAULT text uuid GENERATED ALWAYS AS NOT NULL CONSTRAINT `CONSTRAINT_1` FULLTEXT WITH PARSER ENGINE Aria x 0x _binary")
	for range 20000 {
		var text string
		for range random.IntN(14) {
			if text += vocabulary[random.IntN(len(vocabulary))] + " "; random.IntN(12) == 0 {
				text += string(awkward(random))
			}
		}
		if kept := (&lexer{rest: []byte(text)}).all().String(); !strings.HasPrefix(text, kept) {
			t.Fatalf("%q reads back as %q", text, kept)
		}
		portableTable(forMariaDB(withoutDefiner(lex(text)), "t", new(notes)), "t", new(notes))
		new(tally).add(nil, lexer{rest: []byte("(" + text), escapes: true})
	}
}

func TestADatabaseLosesItsName(t *testing.T) {
	for text, want := range map[string]string{
		"DEFAULT nextval(`shop`.`sq`) COMMENT 'shop.x'":             "DEFAULT nextval(`sq`) COMMENT 'shop.x'",
		"TRIGGER a ON shop.t INSERT INTO shop.log SET b = t.shop":   "TRIGGER a ON t INSERT INTO log SET b = t.shop",
		"SELECT shop.id FROM (shop.shops shop JOIN shop.t o)":       "SELECT shop.id FROM (shops shop JOIN t o)",
		"TABLE t (id int DEFAULT nextval(shop.sq), shop int)":       "TABLE t (id int DEFAULT nextval(sq), shop int)",
		"SELECT shop.id, shop.t.a, other.t.a FROM shop JOIN shop.t": "SELECT shop.id, t.a, other.t.a FROM shop JOIN t",
	} {
		if got := unqualified(lex(text), "shop").String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOnlySyntaxIsAdapted(t *testing.T) {
	const comment = " COMMENT 'DEFINER=a@b utf8mb4_uca1400_ai_ci uuid'"
	for text, want := range map[string]string{
		"/*!50003 CREATE*/ /*!50017 DEFINER=root@10.0.0.1*/ TRIGGER t":                                                           "CREATE TRIGGER t",
		"CREATE DEFINER=CURRENT_USER() VIEW v AS SELECT 1":                                                                       "CREATE VIEW v AS SELECT 1",
		"CREATE TABLE t (`a` uuid DEFAULT uuid()" + comment + ")":                                                                "CREATE TABLE t (`a` char(36) DEFAULT (uuid())" + comment + ")",
		"CREATE TABLE t (`a` text DEFAULT 'x,y', `b` datetime DEFAULT current_timestamp(), CONSTRAINT `CONSTRAINT_1` CHECK (1))": "CREATE TABLE t (`a` text DEFAULT ('x,y'), `b` datetime DEFAULT current_timestamp(), CHECK (1))",
		"CREATE TABLE t (a int) COLLATE=utf8mb4_uca1400_ai_ci":                                                                   "CREATE TABLE t (a int) COLLATE=/*!80000 utf8mb4_0900_ai_ci */ /*M! utf8mb4_unicode_520_ci */",
	} {
		noted := new(notes)
		if got := strings.Join(strings.Fields(portableCollations(portableTable(withoutDefiner(lex(text)), "t", noted), noted).String()), " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAShapeHoldsNoValue(t *testing.T) {
	const query = "SELECT /* user 7 */ `a1` FROM t2 WHERE mail = 'it''s\\'@x' AND id IN (1, 2,3) AND k = \"key\""
	if got, want := Shape(query), "SELECT `a1` FROM t2 WHERE mail = ? AND id IN (?) AND k = ?"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
