package node

import "testing"

func TestTokensDifferAndNameTheirNode(t *testing.T) {
	n := New(nil)
	n.tokens.start("web-1/7/AAAAAAAA")
	n.tokens.serial.Store(1<<serialBits - 3) // about to wrap
	seen := map[uint64]bool{0: true}
	for range 6 {
		token := n.Token()
		if seen[token] || !Issued("web-1/7/AAAAAAAA", token) || Issued("web-2/7/AAAAAAAA", token) {
			t.Fatalf("token %016x after %v", token, seen)
		}
		seen[token] = true
	}
	// The mark is stored in Redis, and read by other releases.
	if got := markOf("123456789"); got != 0xcbf439<<serialBits {
		t.Errorf("the mark is %016x, want the first 24 bits of CRC-32", got)
	}
}
