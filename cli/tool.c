/* The library as the commands use it: with its log on stderr, and an exit on any error. */
#include "cli/tool.h"

#include <stdio.h>

static void print_log(void *user, cpumoe_log_level level, const char *message)
{
    (void)user;
    clear_progress();
    fprintf(stderr, "cpumoe: %s%s\n", level == CPUMOE_LOG_WARNING ? "warning: " : "", message);
}

engine start_engine(cpumoe_options options)
{
    engine self;

    options.size = sizeof options;
    options.log = print_log;
    require(cpumoe_context_create(&options, &self.context, &last_error));
    require(cpumoe_workspace_create(self.context, &self.workspace, &last_error));
    self.info = cpumoe_context_describe(self.context);
    return self;
}

void stop_engine(engine *self)
{
    cpumoe_workspace_destroy(self->workspace);
    cpumoe_context_destroy(self->context);
}

cpumoe_model *open_model(const char *path, cpumoe_model_options options)
{
    cpumoe_model *model;

    options.size = sizeof options;
    options.log = print_log;
    require(cpumoe_model_open(path, &options, &model, &last_error));
    return model;
}

size_t hidden_size(const cpumoe_layer *layer)
{
    return (layer->to_latent ? layer->to_latent : layer->up)->columns;
}

size_t stored_experts(const cpumoe_layer *layer)
{
    return layer->experts - layer->identity_experts;
}

const char *format_name(cpumoe_format format)
{
    return cpumoe_format_describe(format)->name;
}
