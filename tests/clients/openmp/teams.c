// Teams with serial parts between their parallel regions, and collapsed loops.
#include "common.h"

enum { teams = 5, width = 70, size = 24 };

int main(void) {
  check_offloading();
  int cells[teams][width], totals[teams], team_count = 0;
#pragma omp target teams num_teams(teams) thread_limit(64) map(from : cells, totals, team_count)
  {
    int team = omp_get_team_num(), base = team * 1000;
    if (team == 0) team_count = omp_get_num_teams();
#pragma omp parallel for
    for (int i = 0; i < width; i++) cells[team][i] = base + i;
    totals[team] = 0;
    for (int i = 0; i < width; i++) totals[team] += cells[team][i];
    base = -base;
#pragma omp parallel for schedule(static, 3)
    for (int i = 0; i < width; i++) cells[team][i] += base;
  }
  CHECK(team_count == teams);
  CHECK_EACH(teams, totals[i], i * 1000 * width + width * (width - 1) / 2);
  CHECK_EACH(teams * width, cells[i / width][i % width], i % width);

  double matrix[size][size], square[size][size];
  for (int i = 0; i < size * size; i++) matrix[i / size][i % size] = i / size + 0.5;
#pragma omp target teams distribute parallel for collapse(2) num_teams(4) map(to : matrix) map(from : square)
  for (int row = 0; row < size; row++)
    for (int column = 0; column < size; column++) {
      double sum = 0;
      for (int k = 0; k < size; k++) sum += matrix[row][k] * matrix[k][column];
      square[row][column] = sum;
    }
  CHECK_EACH(size * size, square[i / size][i % size], (i / size + 0.5) * size * size / 2);
  return passed();
}
