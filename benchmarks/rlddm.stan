// The posterior of bids_prl's rlddm, by hand. What the data pin down is centred, and the rest is not. Each trial
// updates one value, and all that is constant within a person is computed outside their loop.
data {
  int<lower=1> people, trials;
  array[people, trials] int<lower=1, upper=2> choice;
  array[people, trials] int<lower=0, upper=1> win;
  array[people, trials] real<lower=0> time;
}
transformed data {
  array[people, trials] real stray;
  for (p in 1:people) for (t in 1:trials) stray[p, t] = log(4 / pi()) - 2 * log1p(4 * square(time[p, t]));
}
parameters {
  real<lower=0, upper=1> mean_alpha, mean_lapse;
  real<lower=0> mean_beta, mean_boundary, mean_non_decision;
  vector<lower=0>[5] spread;
  vector[people] z_alpha, log_beta, log_boundary, log_non_decision, z_lapse;
}
model {
  mean_alpha ~ beta(1.2, 1.2);
  mean_beta ~ gamma(2, 0.6);
  mean_boundary ~ gamma(4, 2.5);
  mean_non_decision ~ gamma(3, 10);
  mean_lapse ~ beta(1.2, 30);
  spread ~ normal(0, [1, 1, 0.5, 0.5, 1]);
  z_alpha ~ std_normal();
  log_beta ~ normal(log(mean_beta), spread[2]);
  log_boundary ~ normal(log(mean_boundary), spread[3]);
  log_non_decision ~ normal(log(mean_non_decision), spread[4]);
  z_lapse ~ std_normal();
  for (p in 1:people) {
    real alpha = inv_logit(logit(mean_alpha) + spread[1] * z_alpha[p]), kept = 1 - alpha;
    real beta = exp(log_beta[p]), boundary = exp(log_boundary[p]), delay = exp(log_non_decision[p]);
    real log_odds = logit(mean_lapse) + spread[5] * z_lapse[p], gain = alpha * beta;
    real earliest = delay + 0.0002 * square(boundary), latest = delay + 120 * square(boundary);  // or it underflows
    array[2] real q = {beta / 2, beta / 2};
    vector[trials] log_density;
    for (t in 1:trials) {
      int c = choice[p, t];
      log_density[t] = log_odds + stray[p, t];
      if (time[p, t] > earliest && time[p, t] < latest) {
        log_density[t] = log_sum_exp(log_density[t], wiener_lpdf(time[p, t] | boundary, delay, 0.5, q[c] - q[3 - c]));
      }
      q[c] = win[p, t] ? fma(kept, q[c], gain) : kept * q[c];
    }
    target += sum(log_density) + trials * log1m_inv_logit(log_odds);
  }
}
