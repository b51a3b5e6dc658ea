// A small HTTP service: server PORT.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"sort"
)

func handle(response http.ResponseWriter, _ *http.Request) {
	names := make([]string, 200)
	for i := range names {
		names[i] = fmt.Sprintf("%x", sha256.Sum256([]byte{byte(i)}))
	}
	sort.Strings(names)
	json.NewEncoder(response).Encode(names)
}

func main() {
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(handle)))
}
