#include "layer/router.h"

#include "base/error.h"
#include "layer/ranking.h"

cpumoe_status cm_bind_router(matrix *bound, const cpumoe_context *context,
                             const cpumoe_layer *layer, cpumoe_error *error)
{
    if (!layer->router)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "the layer has no router, so it needs ids and weights from the caller");
    TRY(cm_bind_matrix(bound, context, layer->router, "router", 1, true, error));
    if (bound->is.rows != layer->experts)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "router: %zu rows; expected one for each of %zu experts", bound->is.rows,
                    layer->experts);
    return cm_check_ranking(layer, error);
}

/* ---- The jobs ---- */

static multiplication carve_logits(routing *self, carver *from, const matrix *router)
{
    const size_t stride = router->is.rows * sizeof(float);

    return (multiplication){
        .plan = self->plan,
        .weights = router,
        .input = cm_add_reader(self->inputs, from, router, SPOIL_CODES),
        .output = {{carve(from, self->inputs->rows, stride), stride, CPUMOE_F32}, BY_TOKEN}};
}

plan_bounds cm_carve_routing(routing *self, carver *from)
{
    const size_t tokens = self->inputs->rows, bundles = divide_up(tokens, MOST_TOKENS);

    self->bundles = carve(from, bundles, sizeof *self->bundles);
    if (is_present(self->shared_router))
        self->shared_logits = carve_logits(self, from, self->shared_router);
    if (is_present(self->router)) {
        self->logits = carve_logits(self, from, self->router);
        self->ranking =
            carve_scratch(from, self->plan->workers, cm_ranking_scratch_bytes(self->layer));
        if (!self->ids) {
            self->ids = carve(from, tokens * self->layer->top_k, sizeof *self->ids);
            self->weights = carve(from, tokens * self->layer->top_k, sizeof *self->weights);
        }
    }
    return (plan_bounds){.other_jobs = 2 * bundles + 2, .other_stages = 3};
}

static void run_choosing(task now, task next, const worker *self)
{
    const routing *how = now.job->spec.subject;
    const size_t top_k = how->layer->top_k;

    (void)next;
    for (size_t token = now.first; token < now.first + now.count; token++)
        cm_choose_experts(&how->plan->workspace->context->kernels.rows, how->layer,
                          row_of(how->logits.output.rows, token), scratch_of(how->ranking, self),
                          how->ids + token * top_k, how->weights + token * top_k);
}

static void finish_choosing(const job *done, const worker *self)
{
    const routing *how = done->spec.subject;

    (void)self;
    if (how->then)
        how->then(how->then_subject);
}

static void add_preparing(routing *self)
{
    const job_spec spec = cm_preparing_job(self->inputs, &self->all_tokens);

    if (cm_needs_preparing(self->inputs))
        cm_add_job(&self->plan->schedule, &spec);
    self->prepared = cm_end_stage(&self->plan->schedule);
}

static void add_logits(routing *self, multiplication *how)
{
    const route_bundle *bundle = self->bundles;

    for (size_t done = 0; how->weights && done < self->inputs->rows; done += bundle++->count) {
        job_spec spec = cm_multiplying_job(how, bundle);

        spec.needs[0] = how->input->in_place ? (job_range){0} : self->prepared;
        cm_add_job(&self->plan->schedule, &spec);
    }
}

static bool needs_prepared_inputs(const multiplication *how)
{
    return how->weights && !how->input->in_place;
}

void cm_plan_routing(routing *self)
{
    static const job_type choosing = {.run = run_choosing, .finish = finish_choosing};
    const size_t tokens = self->inputs->rows, cost_of_an_expert = 512;
    /* All else waits for the routes. So if the routers can read the caller's rows as they are,
     * their jobs come before the one that prepares the inputs. */
    const bool prepares_first =
        needs_prepared_inputs(&self->logits) || needs_prepared_inputs(&self->shared_logits);
    job_schedule *schedule = &self->plan->schedule;

    self->all_tokens = bundle_of_tokens(0, tokens);
    cm_cut_bundle(self->bundles, self->all_tokens,
                  cm_linear_bundle_tokens(self->plan, self->router->is.rows, tokens));
    if (prepares_first)
        add_preparing(self);
    add_logits(self, &self->logits);
    add_logits(self, &self->shared_logits);

    const job_range logits = cm_end_stage(schedule);
    if (!prepares_first)
        add_preparing(self);
    self->added = (job_range){0, (uint32_t)schedule->job_count};
    if (is_present(self->router)) {
        cm_add_job(schedule, &(job_spec){.type = &choosing,
                                         .subject = self,
                                         .items = (uint32_t)tokens,
                                         .unit = 1,
                                         .most = (uint32_t)tokens,
                                         .item_cost = self->layer->experts * cost_of_an_expert,
                                         .needs = {logits}});
        cm_end_stage(schedule);
    }
}
