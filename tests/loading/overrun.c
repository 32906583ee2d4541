// Writes past its allocation, for memcheck to find.
#include <stdlib.h>

int main(int count, char **words) {
  char *bytes = malloc(count);
  bytes[count] = 1;
  free(bytes);
}
